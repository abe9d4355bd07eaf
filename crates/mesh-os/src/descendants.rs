//! Every process that this one has started, at any depth, whichever group or session it has moved to.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use mesh_core::ids::Process;
pub use rustix::process::Signal;
use rustix::process::{Pid, WaitOptions, kill_process, wait};

use crate::platform;
use crate::process::{identify, is_alive};

/// From now on, a descendant whose parent exits becomes this process's child, which must then reap it. Only Linux can.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

/// Collects every child that has exited. Their exit codes are lost to whoever started them.
pub fn reap_children() {
    while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
}

/// It remembers those that it has seen, since elsewhere than on Linux an orphan is no longer found by its parent.
#[derive(Default)]
pub struct Descendants(BTreeSet<Process>);

impl Descendants {
    /// Looks again, and returns whether any still runs. The process that `spared` names and all below it do not count.
    pub fn refresh(&mut self, spared: impl FnOnce() -> Option<u32>) -> io::Result<bool> {
        let mut children = BTreeMap::<u32, Vec<u32>>::new();
        for pid in platform::pids()? {
            if let Ok(Some(facts)) = platform::facts(pid) {
                children.entry(facts.parent).or_default().push(pid);
            }
        }

        // It is asked last, since that process may be starting just now.
        let spared = spared();
        self.0.retain(|known| is_alive(known) && Some(known.pid) != spared);
        let mut parents: Vec<u32> = self.0.iter().map(|known| known.pid).chain([std::process::id()]).collect();
        while let Some(parent) = parents.pop() {
            for pid in children.remove(&parent).into_iter().flatten().filter(|pid| Some(*pid) != spared) {
                self.0.extend(identify(pid));
                parents.push(pid);
            }
        }
        Ok(!self.0.is_empty())
    }

    /// Signals those that the last look found.
    pub fn signal(&self, signal: Signal) {
        for pid in self.0.iter().filter_map(|process| Pid::from_raw(process.pid.cast_signed())) {
            if let Err(error) = kill_process(pid, signal) {
                tracing::debug!(%error, "a descendant was not signalled; it may have just exited");
            }
        }
    }
}
