# A playbook with those traits of BiBiGrid 3's that an autoscaler can meet. Each task names the trait that it stands for.
# It changes the system that it runs on, so run it only on the throw-away root of ../cluster.py.
- name: Head node
  hosts: master
  become: true
  vars_files: &cluster [vars/common_configuration.yaml, vars/hosts.yaml]
  roles: [bibigrid]

- name: Gateways to other clouds, of which there are none
  hosts: vpngtw
  become: true
  vars_files: *cluster
  roles: [bibigrid]

- name: Workers, which come only after slurmctld has been restarted
  hosts: workers
  become: true
  vars_files: *cluster
  roles: [bibigrid]
