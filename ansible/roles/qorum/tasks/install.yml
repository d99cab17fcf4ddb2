---
- name: Find the family of the system
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, pkg_mgr]

- name: Install the package
  vars:
    qorum_format: "{{ {'Debian': 'deb', 'RedHat': 'rpm'}.get(ansible_facts.os_family, '') }}"
    qorum_source: "{{ qorum_deb if qorum_format == 'deb' else qorum_rpm }}"
    qorum_checksum: "{{ qorum_deb_checksum if qorum_format == 'deb' else qorum_rpm_checksum }}"
    qorum_file: /var/cache/qorum/qorum.{{ qorum_format }}
  block:
    - name: Check that there is a package for this system
      ansible.builtin.assert:
        that: qorum_format != '' and qorum_source != ''
        fail_msg: >-
          Set qorum_deb for Debian's family, or qorum_rpm for Red Hat's, to the package's path or URL.
          This host's family is {{ ansible_facts.os_family }}.
        quiet: true

    - name: Make a folder for the package
      ansible.builtin.file:
        path: "{{ qorum_file | dirname }}"
        state: directory
        mode: "0755"

    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ qorum_source }}"
        dest: "{{ qorum_file }}"
        mode: "0644"
      when: qorum_source is not url

    - name: Download the package
      ansible.builtin.get_url:
        url: "{{ qorum_source }}"
        dest: "{{ qorum_file }}"
        checksum: "{{ qorum_checksum }}"
        force: "{{ qorum_checksum == '' }}"
        mode: "0644"
      when: qorum_source is url

    - name: Install the .deb
      ansible.builtin.apt:
        deb: "{{ qorum_file }}"
      when: qorum_format == 'deb'
      register: qorum_apt

    - name: Install the .rpm
      ansible.builtin.dnf:
        name: "{{ qorum_file }}"
        # The packages are not signed.
        disable_gpg_check: true
      when: qorum_format == 'rpm'
      register: qorum_dnf

    # apt and dnf go by the version alone, which two builds may share.
    - name: Compare it with the package that was installed last
      ansible.builtin.copy: &qorum_keep
        src: "{{ qorum_file }}"
        dest: "{{ qorum_file }}.installed"
        remote_src: true
        mode: "0644"
      check_mode: true
      register: qorum_comparison
      when: qorum_apt is not changed and qorum_dnf is not changed

    - name: Install another build of the same version # noqa: no-handler
      ansible.builtin.command:
        argv: "{{ qorum_reinstall[qorum_format] + [qorum_file] }}"
      vars:
        qorum_reinstall:
          deb: [dpkg, --install]
          rpm: [rpm, --upgrade, --replacepkgs, --replacefiles]
      when: qorum_comparison is changed
      changed_when: true

    - name: Keep it for the next comparison
      ansible.builtin.copy: *qorum_keep
