//! Both ends of the call by which one member reads the end of a task's log on another.
//!
//! A request names a task, never a file. The answering node decides from its own ledger and settings.

use std::io::{self, ErrorKind};
use std::time::Duration;

use mesh_core::codec;
use mesh_core::ids::NodeId;
use mesh_core::problem::{Code, Problem};
use mesh_core::task::{LogEnd, TaskId};
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::Mesh;
use super::incarnation::Incarnation;
use super::settings::Settings;
use crate::Result;

#[derive(Serialize, Deserialize)]
struct LogRequest {
    task: TaskId,
    /// Zero for all that may be read.
    lines: u32,
}

#[derive(Serialize, Deserialize)]
enum LogReply {
    Found(LogEnd),
    NotShared,
    /// The answering node is not that of the task's present or last holder.
    NotHolder,
    Missing,
    Unreadable(String),
}

impl Mesh {
    /// The last `lines` of the log of `task` on `node`, which may be this one.
    pub async fn task_log(&self, node: NodeId, task: TaskId, lines: u32, timeout: Duration) -> Result<LogEnd> {
        let request = LogRequest { task, lines };
        let reply = if node == self.me() {
            Ok(read(&self.incarnation(), request).await)
        } else {
            let fetching = tokio::time::timeout(timeout, self.fetch_log(node, &request));
            fetching.await.unwrap_or_else(|late| Err(late.into()))
        };

        let name = self.ledger().node_name(&node);
        let read_it_there = format!("run `meshctl task log {task}` on {name}");
        Err(match reply {
            Ok(LogReply::Found(end)) => return Ok(end),
            Ok(LogReply::NotShared) => Problem::of(
                Code::LogNotShared,
                format!("{name} has the log of task {task}, and does not share its logs"),
                format!("{read_it_there}, or `meshctl up --share-logs` there"),
            ),
            Ok(LogReply::NotHolder) => {
                Problem::of(Code::Retry, format!("task {task} has just changed hands"), "run the command again")
            }
            Ok(LogReply::Missing) => Problem::of(
                Code::NoLog,
                format!("{name} last held task {task}, and has no log of it"),
                format!("only `meshctl supervise` keeps logs; `meshctl task show {task}` has the task's notes"),
            ),
            Ok(LogReply::Unreadable(cause)) => Problem::of(
                Code::Unreadable,
                format!("the log of task {task} on {name} cannot be read: {cause}"),
                format!("look at tasks/{task}/log under MESH_HOME there"),
            ),
            Err(error) if error.kind() == ErrorKind::Unsupported => Problem::of(
                Code::OldNode,
                format!("{name} last held task {task}, and runs an older meshctl, which cannot send a log"),
                format!("upgrade it, or read tasks/{task}/log under MESH_HOME there"),
            ),
            Err(error) => Problem::of(
                Code::NodeUnreachable,
                format!("{name} last held task {task}, and does not answer: {error}"),
                format!("wake {name}, or {read_it_there}"),
            ),
        })
    }

    async fn fetch_log(&self, node: NodeId, request: &LogRequest) -> io::Result<LogReply> {
        let links = self.links().ok_or_else(|| io::Error::other("no port is open here"))?;
        let reply = links.fetch_log(node, codec::encode(request)).await?;
        Ok(codec::decode(&reply)?)
    }
}

/// Answers the member `from`.
pub(super) async fn answer(incarnation: &Incarnation, from: NodeId, request: &[u8]) -> io::Result<Vec<u8>> {
    let request: LogRequest = codec::decode(request)?;
    debug!(peer = %from, task = request.task, "a member asks for a task's log");

    let settings = Settings::load(&incarnation.base.store).map_err(io::Error::other)?;
    let reply = if settings.hides_logs { LogReply::NotShared } else { read(incarnation, request).await };
    Ok(codec::encode(&reply))
}

async fn read(incarnation: &Incarnation, LogRequest { task, lines }: LogRequest) -> LogReply {
    let holder = incarnation.ledger.ledger().tasks().get(task).and_then(|task| task.holder.clone());
    if holder.is_none_or(|holder| holder.owner.session.node != incarnation.me) {
        return LogReply::NotHolder;
    }

    let store = incarnation.base.store.clone();
    let reading = tokio::task::spawn_blocking(move || store.storage().task_log(task));
    match reading.await.unwrap_or_else(|cancelled| Err(cancelled.into())) {
        Ok(end) => LogReply::Found(end.last_lines(lines as usize)),
        Err(error) if error.kind() == ErrorKind::NotFound => LogReply::Missing,
        Err(error) => LogReply::Unreadable(error.to_string()),
    }
}
