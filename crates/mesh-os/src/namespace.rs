//! Process ids that a client sends. Each means something only in that client's PID namespace.

use mesh_core::lifetime::Doubt;

use crate::platform;
use crate::process::doubt_from;

/// Deeper than any real tree of processes.
const MOST_ANCESTORS: usize = 256;

/// Where the client at the other end of a Unix socket runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// In this PID namespace.
    Here,
    /// In a namespace inside this one, such as a container's or a sandbox's. `peer` is its id here.
    Nested { peer: u32 },
    /// Outside this namespace, or behind a program that forwards the socket.
    Hidden,
}

/// The usual case, and one that needs no descriptor. `false` also if that cannot be told.
pub fn is_in_our_namespace(pid: u32) -> bool {
    matches!((platform::namespace_of(pid), platform::own_namespace()), (Ok(theirs), Ok(ours)) if theirs == ours)
}

impl Origin {
    /// `peer` is the id in the socket's credentials, which the kernel has translated; it gives zero if it cannot.
    /// `stated` is the id that the client says it has, or zero.
    pub fn of(peer: u32, stated: u32) -> Self {
        Self::knowing(peer, stated, is_in_our_namespace(peer))
    }

    /// The same, with the answer of [`is_in_our_namespace`], which never changes for a process.
    pub fn knowing(peer: u32, stated: u32, is_in_ours: bool) -> Self {
        if peer == 0 {
            return Self::Hidden;
        }
        let is_stated = |id: u32| stated == 0 || stated == id;

        if is_in_ours {
            return if is_stated(peer) { Self::Here } else { Self::Hidden };
        }

        match platform::ids_of(peer).unwrap_or_default()[..] {
            [_, .., own] if is_stated(own) => Self::Nested { peer },
            [only] if is_stated(only) => Self::Here,
            // It has exited or cannot be read, but it and the kernel gave the same id.
            [] if stated == peer => Self::Here,
            _ => Self::Hidden,
        }
    }

    /// The id here of the process that the client calls `pid`. `None` if its namespace is known to have none.
    pub fn translate(self, pid: u32) -> Result<Option<u32>, Doubt> {
        let peer = match self {
            Self::Here => return Ok(Some(pid)),
            Self::Nested { peer } => peer,
            Self::Hidden => return Err(Doubt::OtherNamespace),
        };

        let namespace = platform::namespace_of(peer).map_err(|_| Doubt::OtherNamespace)?;
        for candidate in platform::pids().map_err(doubt_from)? {
            let is_neighbour = platform::namespace_of(candidate).is_ok_and(|theirs| theirs == namespace);
            if is_neighbour && platform::ids_of(candidate).map_err(doubt_from)?.last() == Some(&pid) {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// The id here of the client, or of its nearest ancestor, that knows itself as `pid`.
    ///
    /// An agent hands its own id down in a variable, also into a sandbox, where that number may be another process's.
    pub fn translate_ancestor(self, pid: u32) -> Option<u32> {
        let peer = match self {
            Self::Here => return Some(pid),
            Self::Nested { peer } => peer,
            Self::Hidden => return None,
        };

        let parent_of = |child: &u32| Some(platform::facts(*child).ok()??.parent);
        let mut lineage = std::iter::successors(Some(peer), parent_of).take(MOST_ANCESTORS);
        lineage.find(|ancestor| platform::ids_of(*ancestor).is_ok_and(|ids| ids.last() == Some(&pid)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_is_not_the_sockets_peer_has_no_usable_ids() {
        let me = std::process::id();
        assert_eq!(Origin::of(me, me), Origin::Here);
        assert_eq!(Origin::of(me, 0), Origin::Here);

        let forwarded = Origin::of(me, me + 1);
        assert_eq!(forwarded.translate(me), Err(Doubt::OtherNamespace));
        assert_eq!(forwarded.translate_ancestor(me), None);
    }
}
