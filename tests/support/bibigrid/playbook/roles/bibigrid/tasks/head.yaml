- name: Note the run
  ansible.builtin.raw: uname -n >> {{ rig }}/playbook-runs

- name: Hand every file of the playbook to another group, and make it executable
  ansible.builtin.file:
    path: /opt/playbook
    recurse: true
    group: ansible
    mode: "0770"

- name: Use sudo on a localhost that the inventory does not list, with a fact that only sudo sets
  ansible.builtin.stat:
    path: ~{{ ansible_facts.env.SUDO_USER }}/bin
  delegate_to: localhost

- name: Take a file from the home folder of whoever runs Ansible
  ansible.builtin.copy:
    src: ~/.ssh/id_ecdsa
    dest: /var/lib/key-for-slurm
    mode: "0600"

- name: Depend on the pinned Ansible, here by a condition that is a list, which 2.19 refuses
  ansible.builtin.debug:
    msg: The networks are known.
  when: cluster_cidrs
