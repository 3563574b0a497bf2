- name: Call a module of community.zabbix by its short name
  zabbix_host:
    host_name: "{{ inventory_hostname }}"
  delegate_to: localhost
  become: false
