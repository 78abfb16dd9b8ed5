<network>
  <name>baremetal</name>
  <bridge name='virbr0' stp='off'/>
  <domain name='k8s.lab.example' localOnly='yes'/>
  <dns>
    <host ip='192.0.2.10'><hostname>api.k8s.lab.example</hostname></host>
  </dns>
  <ip address='192.0.2.1' prefix='24'>
    <dhcp>
      <range start='192.0.2.100' end='192.0.2.199'/>
      <host mac='52:54:00:00:00:10' name='cp-0' ip='192.0.2.10'/>
      <host mac='52:54:00:00:00:20' name='worker-0' ip='192.0.2.20'/>
      <host mac='52:54:00:00:00:21' name='worker-1' ip='192.0.2.21'/>
      <host mac='52:54:00:00:00:22' name='worker-2' ip='192.0.2.22'/>
      <host mac='52:54:00:00:00:23' name='worker-3' ip='192.0.2.23'/>
    </dhcp>
  </ip>
  <ip family='ipv6' address='2001:db8:1::1' prefix='64'>
    <dhcp>
      <range start='2001:db8:1::100' end='2001:db8:1::1ff'/>
      <host id='00:03:00:01:52:54:00:00:00:10' name='cp-0' ip='2001:db8:1::10'/>
      <host id='00:03:00:01:52:54:00:00:00:20' name='worker-0' ip='2001:db8:1::20'/>
      <host id='00:03:00:01:52:54:00:00:00:21' name='worker-1' ip='2001:db8:1::21'/>
      <host id='00:03:00:01:52:54:00:00:00:22' name='worker-2' ip='2001:db8:1::22'/>
      <host id='00:03:00:01:52:54:00:00:00:23' name='worker-3' ip='2001:db8:1::23'/>
    </dhcp>
  </ip>
</network>
