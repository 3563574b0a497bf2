# A playbook for the rig, for both generations of the portal's files. The harness writes vars/rig.yaml.
- name: Head node
  hosts: master
  gather_facts: false
  vars_files: [vars/rig.yaml]
  vars:
    ansible_user: "{{ rig_user }}"
  tasks:
    - name: Note the run
      ansible.builtin.raw: uname -n >> {{ rig }}/playbook-runs

    - name: Write the nodes into slurm.conf
      ansible.builtin.template:
        src: nodes.conf.j2
        dest: "{{ rig }}/etc/nodes.conf"
        mode: "0644"
      when: not dynamic

    - name: Restart slurmctld
      ansible.builtin.command: "{{ rig }}/rig.sh _ctld {{ rig }} restart"
      when: not dynamic

- name: Workers
  hosts: workers
  gather_facts: false
  vars_files: [vars/rig.yaml]
  vars:
    ansible_user: "{{ rig_user }}"
  tasks:
    - name: Wait while a test holds the playbook
      ansible.builtin.raw: while test -e {{ rig }}/hold; do touch {{ rig }}/held; sleep 0.2; done

    - name: Start slurmd
      ansible.builtin.raw: pgrep -x slurmd || {{ rig }}/nodes/$(uname -n)/start-slurmd
