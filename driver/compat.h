/* SPDX-License-Identifier: GPL-2.0 */
/* All that differs between the kernels from 5.15 on. */
#ifndef SMGPU_COMPAT_H
#define SMGPU_COMPAT_H

#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 15, 0)
#error "smgpu_pci needs Linux 5.15 or later"
#endif

/* Since 6.12 a file without .llseek cannot seek, and no_llseek is gone. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 12, 0)
#define SMGPU_NO_LLSEEK no_llseek
#else
#define SMGPU_NO_LLSEEK NULL
#endif

#endif
