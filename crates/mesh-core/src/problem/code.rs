//! Every error code, with its exit code and its meaning. The manual's table is generated from this list.
//!
//! Scripts match on these strings and exit codes, so a released one never changes.

use super::Exit;

/// Declares `Code` from rows of: variant, string, exit and meaning.
macro_rules! codes {
    ($($variant:ident, $text:literal, $exit:ident, $meaning:literal;)*) => {
        /// The kind of a [`Problem`](super::Problem).
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] $variant,)*
        }

        impl Code {
            /// Every code, in the order of their strings.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The code as it appears in JSON and on the wire.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The usual exit code. The meaning names any case that exits differently.
            pub const fn exit(self) -> Exit {
                match self {
                    $(Self::$variant => Exit::$exit,)*
                }
            }

            /// One line of Markdown for the manual.
            pub const fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }
        }
    };
}

codes! {
    Advisory, "advisory", Error, "The claim is advisory, and only an exclusive one can be transferred";
    AlreadyRunning, "already_running", Error, "A node already runs in this `MESH_HOME`";
    AlreadySupervising, "already_supervising", Error, "Another `supervise` already runs for this repository";
    AmbiguousSession, "ambiguous_session", Error, "Several nodes have a session of that name";
    AwaitingFleet, "awaiting_fleet", NoLeader, "This node has not yet found its fleet's mesh";
    BadBackup, "bad_backup", Error, "The file is not an intact backup";
    BadCertificate, "bad_certificate", Error, "A fleet certificate or its key cannot be used";
    BadConfig, "bad_config", Error, "`.mesh.toml` is invalid";
    BadExclude, "bad_exclude", Error, "A branch glob to exclude is malformed";
    BadFile, "bad_file", Error, "A file given as an argument cannot be read as text";
    BadFolder, "bad_folder", Error, "The folder given with `-C` does not exist";
    BadHome, "bad_home", Error, "`MESH_HOME` cannot be used";
    BadInvite, "bad_invite", Error, "The invite is used up or has expired";
    BadKey, "bad_key", Error, "The node's key is damaged";
    BadName, "bad_name", Error, "A name is empty or reserved, or holds a character that is not allowed";
    BadPath, "bad_path", Error, "A path or glob cannot be claimed as written";
    BadRange, "bad_range", Error, "A range of commits is malformed";
    BadSettings, "bad_settings", Error, "An agent client's settings file cannot be read or changed";
    BadTemplate, "bad_template", Error, "A role's brief is not a valid template";
    BadToken, "bad_token", Error, "The text given to `join` is not a whole invite";
    BaseMoved, "base_moved", Error, "The base kept moving during the landing";
    BaseNotABranch, "base_not_a_branch", Error, "The base is not a branch, so nothing can land on it";
    BehindBase, "behind_base", Refused, "`number fix` needs entries of the base that this checkout lacks";
    BranchIsTheBase, "branch_is_the_base", Error, "The branch to land is the base itself";
    Bug, "bug", Error, "An MCP tool panicked";
    Busy, "busy", CannotSee, "The node has more views to work out than it can serve";
    Cancelled, "cancelled", Error, "The caller cancelled the call";
    CannotFix, "cannot_fix", Refused, "`number fix` cannot repair the series by itself";
    CannotListen, "cannot_listen", Error, "The node cannot listen on its address, or on the one for metrics";
    CannotRun, "cannot_run", Error, "A command could not be started";
    CheckoutInTheWay, "checkout_in_the_way", Error, "Work in the base's checkout blocks the landing";
    ClaimLost, "claim_lost", Lost, "The claim ended while it was in use";
    ClonedNode, "cloned_node", NoLeader, "Another machine runs with this node's key";
    DependencyMissing, "dependency_missing", Error, "The base lacks the commit of a task that this one depends on";
    DirectorCycle, "director_cycle", Error, "A session would direct itself, directly or through others";
    Disk, "disk", Error, "The node could not write to its disk";
    DutyExists, "duty_exists", Error, "This node already keeps a different duty of that name";
    Entangled, "entangled", Error, "The claim overlaps another of its holder's, so it cannot be transferred alone";
    FetchFailed, "fetch_failed", CannotSee, "`git fetch` failed";
    ForgeFailed, "forge_failed", Error, "`gh` or the forge refused a request";
    ForgeUnavailable, "forge_unavailable", Error, "The forge was down, or its rate limit lasted, for longer than the wait";
    Forked, "forked", NoLeader, "The ledger has split into two histories";
    GitFailed, "git_failed", CannotSee, "A git command failed";
    HasLeader, "has_leader", Error, "`recover` was refused, as the mesh has a leader or would lose its other nodes";
    HookInTheWay, "hook_in_the_way", Error, "A git hook that someone else wrote or edited would be overwritten";
    HooksOverridden, "hooks_overridden", Error, "`core.hooksPath` overrides meshctl's hooks";
    InAMesh, "in_a_mesh", Error, "This node must first leave its mesh";
    Incomplete, "incomplete", CannotSee, "A strict check could not see every claim";
    Internal, "internal", Error, "The ledger gave an answer that this meshctl does not expect";
    Interrupted, "interrupted", Error, "The landing was interrupted";
    InviterNotFound, "inviter_not_found", Error, "The node that made the invite cannot be reached";
    LastVoter, "last_voter", Error, "No other node could take over the ledger";
    LeftMesh, "left_mesh", NoLeader, "This node left its mesh while a claim or a task was awaited";
    Limit, "limit", Error, "A size or a count is past its limit";
    LogNotShared, "log_not_shared", Error, "The node that has the task's log does not share its logs";
    Mcp, "mcp", Error, "The MCP session failed";
    MergeFailed, "merge_failed", Error, "git could not merge the branch";
    NameTaken, "name_taken", Error, "Another node has that name";
    NeedsLevel, "needs_level", Error, "The mesh's rule level is too low for this request";
    NewerFormat, "newer_format", Error, "A newer meshctl wrote the state or the backup";
    NoCommits, "no_commits", Error, "The repository has no commit yet";
    NoGh, "no_gh", Error, "`gh` could not be started";
    NoGit, "no_git", CannotSee, "git could not be started";
    NoHolder, "no_holder", Error, "Nobody holds the seat that the message is addressed to";
    NoHome, "no_home", Error, "No home folder is set";
    NoJob, "no_job", Error, "A task worker was started without `supervise`";
    NoLeader, "no_leader", NoLeader, "No leader is within reach";
    NoLinger, "no_linger", Error, "The systemd service runs only while its user is logged in";
    NoLog, "no_log", Error, "No supervised worker has written a log for the task";
    NoLogin, "no_login", Error, "The launchd service runs only while its user is logged in";
    NoNumbers, "no_numbers", Error, "The series has no numbers to give out";
    NoRemote, "no_remote", Error, "A pull request needs a remote, and the base has none";
    NoRepository, "no_repository", Error, "The request needs a repository, and names none";
    NoService, "no_service", Error, "No service is installed, or none can be";
    NoSuchClaim, "no_such_claim", Error, "No claim has that id";
    NoSuchDuty, "no_such_duty", Error, "No duty has that name";
    NoSuchNode, "no_such_node", Error, "No node has that name";
    NoSuchProcess, "no_such_process", Error, "No running process has that id";
    NoSuchReservation, "no_such_reservation", Error, "Nobody holds a reservation of that number";
    NoSuchRole, "no_such_role", Error, "The role has no brief";
    NoSuchSession, "no_such_session", Error,
        "No session has that name. Exits 3 from `wait`, when the session has not begun in time";
    NoSuchTask, "no_such_task", Error, "The repository has no task with that id";
    NoVerdict, "no_verdict", Error, "A task's reviewer neither approved nor asked for changes";
    NoWork, "no_work", Error, "The task has no work that this machine can read";
    NodeDown, "node_down", Error, "The node is not running, and was not started";
    NodeFailed, "node_failed", Error, "The node did not start";
    NodeGone, "node_gone", Error, "The node went away before it answered";
    NodeHung, "node_hung", Error, "The node did not answer, or did not stop, in time";
    NodeStopping, "node_stopping", Error, "The node is stopping";
    NodeUnreachable, "node_unreachable", CannotSee, "The node that has what was asked for does not answer";
    NotARepository, "not_a_repository", Error, "The folder is not inside a git checkout";
    NotConfirmed, "not_confirmed", Error, "The change was not confirmed";
    NotEnabled, "not_enabled", Error, "The service is installed but not enabled";
    NotHeld, "not_held", Error, "The claim is not held";
    NotJoined, "not_joined", NoLeader, "`.mesh.toml` names a mesh that this node is not in";
    NotYours, "not_yours", Error, "The claim, the duty or the reservation belongs to another session or node";
    NothingReleased, "nothing_released", Error, "No claim matched, so none was released";
    OldCopy, "old_copy", NoLeader, "This node's folder is an old copy, from before other machines joined";
    OldGit, "old_git", CannotSee, "git is older than the version that meshctl needs";
    OldNode, "old_node", Error, "The running node, or the one that it must ask, is an older meshctl, which lacks this request";
    OtherService, "other_service", Error, "The installed service belongs to another `MESH_HOME`";
    OutOfRange, "out_of_range", Error, "The number is outside its series' range";
    OutcomeUnknown, "outcome_unknown", NoLeader,
        "The leader was lost, and the request may or may not have taken effect";
    OwnInvite, "own_invite", Error, "This node made that invite";
    OwnNode, "own_node", Error, "A node cannot remove itself; it leaves instead";
    PartialClone, "partial_clone", CannotSee, "This partial clone lacks objects that are needed";
    PortUnusable, "port_unusable", Error, "`ui` cannot listen on that port";
    PreparationFailed, "preparation_failed", Error, "A worktree's submodules, LFS files or slot could not be provided";
    ProcessUnknown, "process_unknown", Error, "The node cannot check whether that process runs";
    PushFailed, "push_failed", Error, "`git push` failed";
    RangeExhausted, "range_exhausted", Error, "The series has too few numbers left";
    RecipientGone, "recipient_gone", Error, "The session that was to receive the claim has ended";
    Recovering, "recovering", NoLeader, "After `recover`, nothing is granted until the old leases have run out";
    RemovalPending, "removal_pending", Error, "The node's removal has begun, and needs other nodes to finish";
    Removed, "removed", NoLeader,
        "This node was removed from its mesh. Exits 1 when the mesh refuses a join with a removed key";
    Retry, "retry", Error, "Another change overtook the request, which can be sent again";
    RunActive, "run_active", Error, "A `run` on this node has not ended";
    RunClaim, "run_claim", Error, "A run's claim cannot be transferred";
    ServiceManager, "service_manager", Error, "`systemctl` or `launchctl` failed";
    SetupFailed, "setup_failed", Error, "A worktree's `setup` or `teardown` command failed, or ran out of time";
    ShallowClone, "shallow_clone", CannotSee, "This shallow clone lacks history that is needed";
    StillInMesh, "still_in_mesh", Error, "`uninstall --purge` needs this node to leave its mesh first";
    Superseded, "superseded", NoLeader, "The mesh was recovered without this node";
    System, "system", Error, "The operating system refused a resource, such as a file or a process";
    TaskClaim, "task_claim", Error, "The claim belongs to a task, and stays with it";
    TaskCycle, "task_cycle", Error, "The dependencies would form a cycle";
    TaskState, "task_state", Error, "The task's state does not allow that";
    TooManyWaiting, "too_many_waiting", Error, "The node has too many waiting calls";
    UnknownBase, "unknown_base", CannotSee, "The base cannot be found";
    UnknownRevision, "unknown_revision", CannotSee, "No branch or commit has that name";
    UnknownSeries, "unknown_series", Error, "`.mesh.toml` declares no such series";
    Unreadable, "unreadable", CannotSee,
        "A file cannot be read. Exits 1 for a backup, a fleet's PEM file, or the input of the pre-push hook";
    UnreadableState, "unreadable_state", Error, "The node's stored state cannot be read";
    Unwritable, "unwritable", Error, "A file cannot be written";
    UpgradeNeeded, "upgrade_needed", NoLeader, "The mesh runs on rules that this meshctl lacks";
    Usage, "usage", Usage, "The command line is wrong";
    VotersBehind, "voters_behind", Refused, "Some voters lack the rule level to raise the mesh to";
    WorkersFailing, "workers_failing", Error, "`supervise` stopped because its workers keep failing";
    WorktreeInTheWay, "worktree_in_the_way", Error, "A task's old worktree holds work that exists nowhere else";
    WrongHost, "wrong_host", Error, "The web page was requested under a name other than loopback's";
    WrongOrigin, "wrong_origin", Error, "Another site requested the web page";
    WrongToken, "wrong_token", Error, "The web page's URL lacks the right token";
}

#[cfg(test)]
mod tests {
    use super::Code;

    #[test]
    fn the_strings_are_sorted_and_unique() {
        for pair in Code::ALL.windows(2) {
            assert!(pair[0].as_str() < pair[1].as_str(), "{pair:?}");
        }
    }

    #[test]
    fn each_variant_is_named_after_its_string() {
        for code in Code::ALL {
            assert_eq!(format!("{code:?}").to_lowercase(), code.as_str().replace('_', ""));
        }
    }
}
