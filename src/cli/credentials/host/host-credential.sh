# Appends --bootstrap-kubeconfig to the kubelet's command line, where the last value wins.
# The default file cannot hold the credential: kubeadm overwrites and then deletes it, and on
# OpenShift keepalived, kube-vip and frr-k8s use it too.
set -eu
override=/run/systemd/system/kubelet.service.d/zz-host-credential.conf
flag=--bootstrap-kubeconfig=/etc/kubernetes/host-kubeconfig

# The last ExecStart= line before the override, with its continuation lines.
command=$(systemctl cat kubelet.service | sed "\|^# $override\$|,\$d" | awk '
    /^[ \t]*[#;]/ { next }
    sub(/\\$/, " ") { line = line $0; next }
    { line = line $0; if (line ~ /^[ \t]*ExecStart[ \t]*=/) command = line; line = "" }
    END { print command }')
[ -n "$command" ] || { echo "kubelet.service has no ExecStart" >&2; exit 1; }

contents=$(printf '[Service]\nExecStart=\n%s %s' "$command" "$flag")
if [ "$contents" != "$(cat "$override" 2>/dev/null)" ]; then
    mkdir -p "${override%/*}"
    printf '%s\n' "$contents" >"$override"
    systemctl daemon-reload
fi
