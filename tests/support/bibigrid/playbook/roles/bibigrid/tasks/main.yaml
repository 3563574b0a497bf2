- name: Prepare the head node
  ansible.builtin.import_tasks: head.yaml
  when: inventory_hostname in groups.master

- name: Import monitoring statically, so that its collection must be there even while it is off
  ansible.builtin.import_tasks: monitoring.yaml
  when: enable_zabbix | bool

- name: Configure Slurm on the head node
  ansible.builtin.import_tasks: slurmctld.yaml
  when: inventory_hostname in groups.master

- name: Join a worker
  ansible.builtin.import_tasks: worker.yaml
  when: inventory_hostname in groups.workers
