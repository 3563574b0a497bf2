- name: Write all of slurm.conf from the inventory
  ansible.builtin.template:
    src: slurm/slurm.j2
    dest: /etc/slurm/slurm.conf
    mode: "0444"

- name: Restart slurmctld on every run
  ansible.builtin.command: "{{ rig }}/rig.sh _ctld {{ rig }} restart"
