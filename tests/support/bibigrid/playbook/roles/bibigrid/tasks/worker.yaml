- name: Take as long as a test wants, as installing packages does
  ansible.builtin.raw: while test -e {{ rig }}/hold; do touch {{ rig }}/held; sleep 0.2; done

- name: Start slurmd, and leave one that runs
  ansible.builtin.raw: pgrep -x slurmd || {{ rig }}/nodes/$(uname -n)/start-slurmd
