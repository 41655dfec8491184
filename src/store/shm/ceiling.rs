//! How large a segment may grow.

use std::fs::{self, File};
use std::path::Path;

use once_cell::sync::Lazy;
use rustix::process::{Resource, getrlimit};

const DEFAULT: usize = 512 << 20;
const DEFAULT_BESIDE_REDIS: usize = 64 << 20;
const LEAST: usize = 1 << 20;
/// The most that is left free in a folder for other programs, and otherwise an eighth of it.
const MARGIN: u64 = 64 << 20;

/// The ceiling where the option `size` gives none.
pub fn default(is_beside_redis: bool) -> usize {
    static MEMORY: Lazy<u64> = Lazy::new(|| {
        // SAFETY: `sysconf` only reads.
        let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
        let installed = (pages as u64).saturating_mul(rustix::param::page_size() as u64);
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limits = [cgroup_limit(&groups, Path::new("/sys/fs/cgroup")), getrlimit(Resource::As).current];
        limits.into_iter().flatten().fold(installed, u64::min)
    });
    let most = if is_beside_redis { DEFAULT_BESIDE_REDIS } else { DEFAULT };
    (*MEMORY as usize / 8).clamp(LEAST, most)
}

/// The length that the file could have now, leaving a margin.
pub fn room_for(file: &File, len: usize) -> usize {
    // A tmpfs without a limit has no blocks.
    let folder = rustix::fs::fstatvfs(file).ok().filter(|folder| folder.f_blocks > 0);
    let free = folder.map_or(u64::MAX, |folder| {
        (folder.f_bavail * folder.f_frsize).saturating_sub(MARGIN.min(folder.f_blocks * folder.f_frsize / 8))
    });
    len.saturating_add(free as usize)
}

/// A write past this length would end the process with SIGXFSZ.
pub fn longest_file() -> usize {
    getrlimit(Resource::Fsize).current.map_or(usize::MAX, |bytes| bytes as usize)
}

/// The lowest memory limit of the control groups in a list, and of those above them.
fn cgroup_limit(groups: &str, root: &Path) -> Option<u64> {
    let files = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some(("", group, "memory.max")),
        [_, "memory", group] => Some(("memory", group, "memory.limit_in_bytes")),
        _ => None,
    });
    let paths = files.flat_map(|(tree, group, name)| {
        Path::new(group.trim_start_matches('/'))
            .ancestors()
            .map(move |group| root.join(tree).join(group).join(name))
    });
    paths.filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_a_process_counts() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("pod/app/memory.max", "max\n"),
            ("pod/memory.max", "268435456\n"),
            ("memory/memory.limit_in_bytes", "134217728\n"),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(cgroup_limit("0::/pod/app\n", root.path()), Some(256 << 20));
        assert_eq!(cgroup_limit("4:memory:/docker/1f\n1:cpu:/\n0::/\n", root.path()), Some(128 << 20));
        assert_eq!(cgroup_limit("0::/\n", root.path()), None);
    }
}
