#!/busybox sh
# The guest's first process: mount the host's files, load the driver, run the job, and power off.
/busybox mkdir -p /bin /proc /host /job
/busybox --install -s /bin
export PATH=/bin
trap 'reboot -f' EXIT
set -e

share() {
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}

for module in /modules/*.ko; do
    insmod "$module"
done
share job /job cache=none
share host /host ro,cache=loose
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
ln -s /proc/self/fd /host/dev/fd
mkdir /host/dev/shm /host/dev/smgp
mount -t tmpfs tmpfs /host/dev/shm
cp /smgpu_pci.ko /job/command /host/dev/smgp/
folder=$(cat /job/folder)
share folder "/host$folder" cache=mmap

insmod /smgpu_pci.ko
[ -e /host/dev/smgpu0 ]
: >/job/booted
status=0
chroot /host /bin/sh /dev/smgp/command </host/dev/null >/job/stdout 2>/job/stderr || status=$?
sync
echo "$status" >/job/status
