//! Turns the process ids in a request into ids of the node's own PID namespace, before anything uses them.

use mesh_os::namespace::Origin;
use mesh_proto::*;

use super::socket::Peer;
use crate::Result;
use crate::refusals::{cannot_check, no_such_process};

/// More than any real tree of processes has. Each one costs a walk up that tree.
const MOST_ANCESTORS: usize = 64;

/// A request that says who asks.
pub(super) trait FromCaller {
    fn caller(&mut self) -> Option<&mut Caller>;

    /// The processes that it ties a claim to. It is refused if one of them cannot be found.
    fn required_ids(&mut self) -> Vec<&mut u32> {
        Vec::new()
    }
}

/// `peer` is the client according to the socket.
pub(super) fn translate<T: FromCaller>(mut request: T, peer: Option<&Peer>) -> Result<T> {
    let stated = request.caller().map_or(0, |caller| caller.pid);
    let origin = peer.map_or(Origin::Hidden, |peer| Origin::knowing(peer.pid, stated, peer.is_in_our_namespace));
    if origin == Origin::Here {
        return Ok(request);
    }

    for pid in request.required_ids().into_iter().filter(|pid| **pid != 0) {
        *pid = origin.translate(*pid).map_err(|doubt| cannot_check(*pid, doubt))?.ok_or(no_such_process(*pid))?;
    }
    if let Some(caller) = request.caller() {
        translate_caller(caller, origin);
    }
    Ok(request)
}

/// An id that cannot be translated becomes zero, which means that none was given.
fn translate_caller(caller: &mut Caller, origin: Origin) {
    let translate = |pid: u32| if pid == 0 { None } else { origin.translate_ancestor(pid) };
    caller.pid = translate(caller.pid).unwrap_or(0);
    if let Some(agent) = &mut caller.agent {
        agent.pid = translate(agent.pid).unwrap_or(0);
        agent.ancestors = agent.ancestors.iter().take(MOST_ANCESTORS).filter_map(|pid| translate(*pid)).collect();
    }
}

impl FromCaller for Caller {
    fn caller(&mut self) -> Option<&mut Caller> {
        Some(self)
    }
}

impl FromCaller for ClaimRequest {
    fn caller(&mut self) -> Option<&mut Caller> {
        self.caller.as_mut()
    }

    fn required_ids(&mut self) -> Vec<&mut u32> {
        vec![&mut self.pid, &mut self.group]
    }
}

impl FromCaller for TakeRequest {
    fn caller(&mut self) -> Option<&mut Caller> {
        self.caller.as_mut()
    }

    fn required_ids(&mut self) -> Vec<&mut u32> {
        vec![&mut self.pid]
    }
}

/// For the requests whose only process ids are their caller's.
macro_rules! from_caller {
    ($($request:ty),* $(,)?) => {$(
        impl FromCaller for $request {
            fn caller(&mut self) -> Option<&mut Caller> {
                self.caller.as_mut()
            }
        }
    )*};
}

from_caller! {
    AwaitRequest, BoardRequest, ClaimRef, CommandEndRequest, InspectRequest, DutyRequest, GuardRequest, HistoryRequest, ImportRequest, InboxRequest,
    NudgeRequest, NumbersRequest, OfferRequest, ReleaseNumberRequest, ReleaseRequest, RemoveDutyRequest, ReportRequest,
    ReserveRequest, SendRequest, SessionChange, SupervisorReport, TaskChange, TaskLogRequest, TasksRequest,
    TransferRequest, WhoRequest,
}
