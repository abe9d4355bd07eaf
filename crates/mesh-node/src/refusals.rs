//! Why the node cannot do what was asked, in words that name the next step. Only what several parts say is here.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;

use mesh_core::ledger::{Denial, Outcome, TaskDenial};
use mesh_core::lifetime::Doubt;
use mesh_core::limits;
use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::task::Stage;
use mesh_core::text::rough;
use mesh_os::Home;

pub(crate) const REJOIN: &str = "`meshctl join` with a new invite, or `meshctl leave` to work alone";

pub(crate) fn denied(denial: Denial) -> Problem {
    match denial {
        Denial::NotAMember => removed(),
        Denial::Outdated { .. } | Denial::IdInUse => Problem::of(Code::Retry, "the request was overtaken", "try again"),
        Denial::TooManyClaims => {
            let message = format!("the mesh is at its limit of {} live claims", limits::LIVE_CLAIMS);
            Problem::of(Code::Limit, message, "release some, or claim folders rather than files")
        }
        Denial::TooCostly => {
            let steps = limits::OVERLAP_STEPS / 1_000_000;
            let message =
                format!("comparing these paths with those claimed is past the limit of {steps} million steps");
            Problem::of(
                Code::Limit,
                message,
                "name fewer paths and globs, or a folder; `meshctl board` shows whose are many",
            )
        }
        Denial::TooManyNodes => {
            let message = format!("the mesh is at its limit of {} nodes", limits::NODES);
            Problem::of(Code::Limit, message, "remove one with `meshctl nodes remove NAME`")
        }
        Denial::HoldingOff(wait) => {
            let message = format!("the mesh was just recovered, and grants nothing for up to {}", rough(wait));
            Problem::of(Code::Recovering, message, "old holders must run out first; queue with --wait")
        }
        Denial::NoSuchClaim => Problem::of(Code::NoSuchClaim, "that claim has already ended", "see `meshctl board`"),
        Denial::NotHeld => Problem::of(Code::NotHeld, "that claim is not held", "see its state on `meshctl board`"),
        Denial::RunCannotMove => {
            let hint = "let the other session queue with --wait";
            Problem::of(Code::RunClaim, "a run's claim stays with its command", hint)
        }
        Denial::Entangled(other) => {
            let message = format!("claim {other} overlaps it and would stay behind, leaving two holders");
            Problem::of(Code::Entangled, message, format!("release that one first: meshctl release {other}"))
        }
        Denial::RangeExhausted => {
            Problem::of(Code::RangeExhausted, "the series has too few numbers left", "widen its `range` in .mesh.toml")
        }
        Denial::NoSuchReservation => {
            let message = "that number is not reserved: it has landed, was released, is provisional or was never given";
            Problem::of(Code::NoSuchReservation, message, "see `meshctl number list`")
        }
        Denial::BadInvite => {
            let hint = "ask for a new one with `meshctl invite`";
            Problem::of(Code::BadInvite, "the invite is used up or has expired", hint)
        }
        Denial::KeyShutOut => {
            let hint = "issue a new key and certificate, or use an invite";
            Problem::of(Code::Removed, "this key was removed from the mesh", hint).exiting(Exit::Error)
        }
        Denial::NameTaken => Problem::of(Code::NameTaken, "another node has that name", "choose another with --name"),
        Denial::NoSuchNode => Problem::of(Code::NoSuchNode, "that node is not in the mesh", "see `meshctl nodes`"),
        Denial::Task(denial) => task_denied(denial),
        Denial::TaskCannotMove(task) => {
            let hint = format!("run `meshctl task drop {task}`, and let the other session take it");
            Problem::of(Code::TaskClaim, format!("that claim stays with task {task}"), hint)
        }
        Denial::NeedsLevel(level) => {
            let message = format!("that needs rule level {level}, which the mesh has not reached");
            Problem::of(Code::NeedsLevel, message, "`meshctl status` names the machines to upgrade")
        }
        Denial::LastVoter => {
            let hint = "remove the others first, or join a machine that is not ephemeral";
            Problem::of(Code::LastVoter, "no other node could take over the ledger", hint)
        }
    }
}

pub(crate) fn task_denied(denial: TaskDenial) -> Problem {
    match denial {
        TaskDenial::NoSuchTask(id) => {
            Problem::of(Code::NoSuchTask, format!("this repository has no task {id}"), "see `meshctl task list --all`")
        }
        TaskDenial::Stage(id, stage) => {
            let hint = match stage {
                Stage::Draft => format!("make it ready with `meshctl task ready {id}`"),
                Stage::Ready => format!("nobody holds it; to withdraw it, run `meshctl task drop {id} --draft`"),
                Stage::Taken => format!(
                    "take it back first with `meshctl task drop {id}`; if it has failed, `meshctl task retry {id}` keeps its work"
                ),
                Stage::Closed { .. } => "add a new task for what is left".to_owned(),
            };
            Problem::of(Code::TaskState, format!("that cannot be done while task {id} is {}", stage.as_str()), hint)
        }
        TaskDenial::Cycle(id, other) => {
            let message = format!("task {id} cannot come after task {other}, as each would wait for the other");
            Problem::of(Code::TaskCycle, message, "leave one of the dependencies out")
        }
        TaskDenial::Changed(id) => {
            Problem::of(Code::Retry, format!("task {id} changed meanwhile"), "look at it, then try again")
        }
        TaskDenial::TooManyTasks => {
            let message = format!("the mesh is at its limit of {} open tasks", limits::OPEN_TASKS);
            Problem::of(Code::Limit, message, "close some")
        }
        TaskDenial::TooManyChildren(id) => {
            let message = format!("task {id} would pass its limit of {} children", limits::CHILDREN_PER_TASK);
            Problem::of(Code::Limit, message, "group them under several parents")
        }
        TaskDenial::TooDeep(id) => {
            let message = format!("a child of task {id} would have more than {} parents above it", limits::TASK_DEPTH);
            Problem::of(Code::Limit, message, "nest them less deeply")
        }
        TaskDenial::WaitsForPerson(id) => {
            let message =
                format!("task {id} waits for a person already, and a deferral would leave its question or work behind");
            Problem::of(Code::TaskState, message, "leave it, or first `answer`, `retry` or `drop` it")
        }
        TaskDenial::NoQuestion(id) => {
            let hint = format!("to tell its next worker something, use `meshctl task note {id} TEXT`");
            Problem::of(Code::TaskState, format!("task {id} has asked nothing, or has its answer"), hint)
        }
        TaskDenial::TooManyNotes(id) => {
            let message = format!("task {id} is at its limit of {} notes", limits::NOTES_PER_TASK);
            Problem::of(Code::Limit, message, "keep further notes in a file on its branch")
        }
    }
}

pub(crate) fn unexpected(outcome: &Outcome) -> Problem {
    let message = format!("the ledger gave an unexpected answer: {outcome:?}");
    Problem::of(Code::Internal, message, "run the same meshctl on every node")
}

pub(crate) fn removed() -> Problem {
    Problem::of(Code::Removed, "this node was removed from its mesh", REJOIN)
}

pub(crate) fn left_while_waiting(awaited: &str, hint: &str) -> Problem {
    Problem::of(Code::LeftMesh, format!("this node left its mesh while {awaited} was awaited"), hint)
}

pub(crate) fn node_stopping() -> Problem {
    Problem::of(Code::NodeStopping, "the node is stopping", "start it again with `meshctl up`")
}

pub(crate) fn cannot_listen(address: SocketAddr, error: &io::Error) -> Problem {
    let hint = "choose another address with `meshctl up --listen IP:PORT`";
    Problem::of(Code::CannotListen, format!("cannot listen on {address}: {error}"), hint)
}

pub(crate) fn unreadable_state(home: &Home, cause: impl Display) -> Problem {
    let message = format!("the node's state in {} cannot be read: {cause}", home.path().display());
    let hint = "move that folder aside, then `meshctl join` the mesh again or `meshctl restore` a backup";
    Problem::of(Code::UnreadableState, message, hint)
}

pub(crate) fn unwritable_state(home: &Home, cause: impl Display) -> Problem {
    let message = format!("{} cannot be written: {cause}", home.state().display());
    Problem::of(Code::Disk, message, "make room on that disk, then try again")
}

pub(crate) fn no_such_process(pid: u32) -> Problem {
    Problem::of(Code::NoSuchProcess, format!("no process {pid} is running"), "give the id of a running process")
}

pub(crate) fn cannot_check(pid: u32, doubt: Doubt) -> Problem {
    let hint = match doubt {
        Doubt::OtherNamespace => {
            "start the node where it can see this process (`meshctl down`, then `meshctl up` here), \
             or use `claim` without --pid"
        }
        Doubt::NoDescriptors => "try again; if it stays so, raise `ulimit -n` and restart the node",
        Doubt::OtherUser | Doubt::Unreadable => "tie the claim to a process of the node's own user, or to none",
    };
    Problem::of(Code::ProcessUnknown, format!("process {pid} cannot be checked: {doubt}"), hint)
}
