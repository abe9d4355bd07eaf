//! Claims, footprints and branches in words, for people and for agents. Whoever shows a line must escape it.

use std::collections::BTreeMap;
use std::time::Duration;

use mesh_core::lifetime::Doubt;
use mesh_core::text::{clip, count, rough};
use mesh_core::watchdog::limit;
use mesh_git::collisions::{Finding, Verdict};
use mesh_proto::{Claim, ClaimReply, Footprint, Message, Objection, ReleaseReply, Session};

use crate::{Claimed, Who};

/// How many neighbours of one kind an answer names.
const NAMED: usize = 8;

pub fn age(seconds: u64) -> String {
    rough(Duration::from_secs(seconds))
}

/// The first `most` of `items`, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(most).map(|item| clip(item.as_ref(), 200).into_owned()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn targets(claim: &Claim) -> String {
    let kind = if claim.global { "global seat" } else { "seat" };
    some_of(claim.paths.iter().cloned().chain(claim.seats.iter().map(|seat| format!("{kind} {seat}"))), 4)
}

/// `NAME@NODE`.
pub fn address(claim: &Claim) -> String {
    format!("{}@{}", claim.session, claim.node)
}

/// Such as `src/ is held by api on studio (claim k3f9a0bc, for 42 min)`.
pub fn claim(claim: &Claim) -> String {
    let (verb, state) = match (claim.mode.as_str(), claim.state.as_str()) {
        ("advisory", _) => ("is claimed by", ", advisory".to_owned()),
        (_, "held") => ("is held by", String::new()),
        (_, "waiting") => ("is awaited by", String::new()),
        (_, state @ ("lapsed" | "lost")) => ("was held by", format!(", {state}")),
        (_, state) => ("is held by", format!(", {state}")),
    };
    let note = if claim.note.is_empty() { String::new() } else { format!("; {}", clip(&claim.note, 200)) };
    let session = &claim.session;
    let node = &claim.node;
    let id = &claim.id;
    let age = age(claim.age_seconds);
    format!("{} {verb} {session} on {node} (claim {id}{state}, for {age}{note})", targets(claim))
}

/// The claim after `label`, and its intent beneath.
pub fn claim_lines(label: &str, shown: &Claim) -> Vec<String> {
    let intent = (!shown.intent.is_empty()).then(|| format!("  intent: {}", clip(&shown.intent, 400)));
    [format!("{label}{}", claim(shown))].into_iter().chain(intent).collect()
}

pub fn footprint(footprint: &Footprint) -> String {
    let branch =
        if footprint.branch.is_empty() { "a detached HEAD".to_owned() } else { format!("branch {}", footprint.branch) };
    let by =
        if footprint.sessions.is_empty() { String::new() } else { format!(" by {}", some_of(&footprint.sessions, 3)) };
    let node = &footprint.node;
    let age = age(footprint.age_seconds);
    format!("{} changed{by} on {node}, {branch}, and not landed ({age} ago)", some_of(&footprint.paths, 3))
}

/// One line a branch, the gravest first. Stale ones are only counted.
pub fn branches(findings: &[Finding]) -> Vec<String> {
    let mut by_branch: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    findings.iter().for_each(|finding| by_branch.entry(&finding.branch).or_default().push(finding));
    let mut groups: Vec<_> = by_branch.into_values().collect();
    groups.sort_by_key(|group| (group[0].verdict, group[0].age_seconds));
    let line = |group: &Vec<&Finding>| {
        let Finding { branch, verdict, commit, age_seconds, .. } = group[0];
        let verb = if *verdict == Verdict::Collision { "already carries" } else { "changes" };
        let paths = some_of(group.iter().map(|finding| &finding.path), 2);
        format!("{branch} {verb} {paths} ({verdict}, {}, {} ago)", commit.short(), age(*age_seconds))
    };
    let mut lines: Vec<_> =
        groups.iter().filter(|group| group[0].verdict != Verdict::Stale).take(NAMED).map(line).collect();
    let rest = groups.len() - lines.len();
    lines.extend(
        (rest > 0).then(|| format!("{} more or stale; `meshctl collisions` lists them", count(rest, "branch"))),
    );
    lines
}

/// The objections that meet one claim or one footprint in one way, refusals first.
pub fn grouped(objections: &[Objection]) -> Vec<Vec<&Objection>> {
    let mut groups: BTreeMap<_, Vec<&Objection>> = BTreeMap::new();
    for objection in objections {
        let claim = objection.claim.as_ref().map(|claim| &claim.id);
        let checkout = objection.footprint.as_ref().map(|theirs| (&theirs.node, &theirs.checkout, &theirs.branch));
        groups.entry((!objection.refuses, &objection.kind, claim, checkout)).or_default().push(objection);
    }
    groups.into_values().collect()
}

pub fn gaps(gaps: &[String]) -> impl Iterator<Item = String> {
    gaps.iter().map(|gap| format!("incomplete: {gap}"))
}

fn listed<T>(items: &[T], noun: &str, lines: impl Fn(&T) -> Vec<String>) -> Vec<String> {
    let more = (items.len() > NAMED).then(|| format!("and {}", count(items.len() - NAMED, &format!("more {noun}"))));
    items.iter().take(NAMED).flat_map(lines).chain(more).collect()
}

fn footprint_lines(footprints: &[Footprint]) -> Vec<String> {
    listed(footprints, "footprint", |theirs| vec![format!("footprint: {}", footprint(theirs))])
}

pub fn granted(claim: &Claim) -> String {
    format!("granted: {} (claim {}, exclusive, fence {})", targets(claim), claim.id, claim.fence)
}

pub fn claimed(claimed: &Claimed) -> Vec<String> {
    let reply = &claimed.reply;
    let mut lines = Vec::new();
    lines.extend(reply.lost.iter().map(|lost| format!("lost: your earlier claim {} on it was {}", lost.id, lost.note)));
    match reply.claim.as_ref().filter(|_| claimed.is_granted()) {
        Some(ours) if ours.mode == "advisory" => {
            lines.push(format!("claimed: {} (claim {}, advisory)", targets(ours), ours.id))
        }
        Some(ours) => lines.push(granted(ours)),
        None => lines.extend(listed(&reply.blockers, "claim", |blocker| claim_lines("refused: ", blocker))),
    }
    if !reply.cycle.is_empty() {
        lines.push("deadlock: waiting would never end, because".into());
        lines.extend(reply.cycle.iter().map(|link| format!("  {}", claim(link))));
    }
    lines.extend(listed(&reply.overlaps, "claim", |other| claim_lines("overlap: ", other)));
    lines.extend(footprint_lines(&reply.footprints));
    lines.extend(branches(&claimed.branches).into_iter().map(|line| format!("branch: {line}")));
    lines.extend(gaps(&reply.gaps));
    lines
}

/// How a reader asks for each way around a refusal.
pub struct Remedies<'a> {
    pub wait: &'a str,
    pub take_over: &'a str,
    /// Given the holder's address.
    pub write: &'a dyn Fn(&str) -> String,
}

/// What to do about a refusal.
pub fn next_step(reply: &ClaimReply, Remedies { wait, take_over, write }: Remedies<'_>) -> Option<String> {
    let blocker = reply.blockers.first()?;
    let write = write(&address(blocker));
    Some(match reply.cycle.last() {
        Some(ours) => format!("release claim {} first, then ask for everything in one claim", ours.id),
        None if let Some(task) = blocker.task => {
            format!("{wait} until task {task} ends (`meshctl task show {task}`), or {write}")
        }
        None if blocker.state == "lapsed" => format!("{take_over}, or {write}"),
        None => format!("{wait}, or {write}"),
    })
}

pub fn waiting(reply: &ClaimReply) -> Vec<String> {
    let blockers = reply.blockers.iter().take(3).map(claim);
    blockers.chain(reply.gaps.iter().cloned()).map(|line| format!("waiting: {line}")).collect()
}

pub fn released(reply: &ReleaseReply) -> Vec<String> {
    let line = |label, claim: &Claim| {
        let whose = if claim.ours { String::new() } else { format!(" of {}", address(claim)) };
        format!("{label}: {} (claim {}{whose})", targets(claim), claim.id)
    };
    let released = reply.released.iter().map(|claim| line("released", claim));
    let mut lines: Vec<_> = released.chain(reply.kept.iter().map(|claim| line("kept", claim))).collect();
    lines.extend(lines.is_empty().then(|| "nothing to release".to_owned()));
    let pending = "pending: the release is stored, and takes effect once a leader is back and the holder has stopped";
    lines.extend(reply.pending.then(|| pending.to_owned()));
    lines
}

pub fn who(who: &Who) -> Vec<String> {
    let label = |claim: &Claim| if claim.ours { "yours: " } else { "" };
    let mut lines: Vec<_> = who.reply.claims.iter().flat_map(|claim| claim_lines(label(claim), claim)).collect();
    lines.extend(footprint_lines(&who.reply.footprints));
    lines.extend(listed(&who.conflicts, "verdict", |found| vec![crate::git::describe::conflict(found)]));
    lines.extend(branches(&who.branches).into_iter().map(|line| format!("branch: {line}")));
    if lines.is_empty() {
        lines.push(if who.complete { "nobody is working there" } else { "nobody is known to be working there" }.into());
    }
    lines.extend(gaps(&who.reply.gaps));
    lines
}

/// A heading, and then each line of the text marked as a quotation.
pub fn message(message: &Message) -> Vec<String> {
    let quoted = message.text.lines().map(|line| format!("> {line}"));
    [format!("from {} at {}", message.from, message.time)].into_iter().chain(quoted).collect()
}

pub fn sent(to: &Session) -> String {
    let when = match to.state.as_str() {
        "idle" if to.limited => "; a usage limit holds it, and it will not see it until its next turn after that",
        "idle" => "; it is idle, and will not see it until its next turn",
        "waiting" => "; it is waiting for a person, and will not see it until then",
        "dead" => "; it has ended, and will see it only if it resumes",
        "unreachable" => "; its node is unreachable, so it is kept until that is back",
        "unlisted" => "; no such session is on the board, so it is kept until one of that name begins",
        "unknown" => "; it is kept until that session runs `meshctl inbox`",
        _ => "",
    };
    format!("sent to {}@{}{when}", to.name, to.node)
}

/// What is worth saying of a session beside its state.
pub fn remarks(session: &Session) -> String {
    let director = session.director.as_ref().map(|director| format!("directed by {director}"));
    let marks =
        [(session.silent, "SILENT"), (session.finished, "finished"), (!session.reason.is_empty(), &session.reason)];
    let marks = marks.into_iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark.to_owned());
    let doubt = session.process_unknown.as_deref().map(|code| Doubt::from_code(code).remark());
    let limit = session.limited_until.as_deref().map(|until| limit::describe(until, session.reset_is_stated));
    limit.into_iter().chain(marks).chain(doubt).chain(director).collect::<Vec<_>>().join(" · ")
}
