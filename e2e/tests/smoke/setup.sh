# Runs in new network, mount and PID namespaces, all of which end with the run.

for folder in /run /var/lib /var/log; do
    mount -t tmpfs smoke $folder
done
# So that the hub's files go too, however the run ends.
export TMPDIR=/run

# The kubelet sets these unless they already hold its values, and no namespace covers them.
for folder in /proc/sys/vm /proc/sys/kernel; do
    mount --bind -o ro $folder $folder
done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done

# The node's address, and that of the `kubernetes` Service.
ip link add cni0 type bridge
ip address add 10.88.0.1/24 dev cni0
ip link set cni0 up
ip address add 10.0.0.1/32 dev lo
