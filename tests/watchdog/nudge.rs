use super::*;

#[test]
fn a_nudge_from_another_machine_types_a_fixed_line_and_its_text_arrives_as_a_message() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash"]) else { return };
    let [studio, laptop] = world.mesh(["studio", "laptop"]);
    let tmux = Tmux::start(&laptop, "sleep 600");
    let agent = Agent::start(&laptop, &tmux, "ada", "");
    studio.ctl("wait ada@laptop --until idle").ok();
    studio.ctl("nudge ada").exits(3).says("meshctl up --nudge");
    laptop.ctl("up --nudge").ok();
    studio.by("lead", "nudge ada -m '$(touch pwned); the schema has landed'").ok();
    studio.ctl("wait ada --until working").ok();
    assert_eq!(agent.log("typed"), "meshctl: read your messages, which come with this prompt, and carry on\n");
    assert!(agent.log("told").contains("> $(touch pwned); the schema has landed"));
    studio.ctl("nudge ada").exits(3).says("it is working");
    studio.ctl("wait ada --until idle --timeout 200ms").exits(3).says("gave up");
    let waiter = studio.ctl("wait ada --until idle").spawn();
    agent.kill();
    waiter.wait().exited(3).says("ada@laptop is dead");
}

#[test]
fn nothing_is_typed_where_it_could_reach_someone_else() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash"]) else { return };
    let alone = world.machine("alone").started("--nudge");
    let tmux = Tmux::start(&alone, "sleep 600");
    let agent = Agent::start(&alone, &tmux, "ada", "");
    let is_refused = |why: &str| drop(alone.ctl("nudge ada").exits(3).says(why));
    let shows = |words: &str| until(|| agent.tmux("capture-pane", &["-p"]).trim_end().ends_with(words));

    agent.tmux("copy-mode", &[]);
    is_refused("copy mode");
    agent.tmux("send-keys", &["-X", "cancel"]);
    agent.tmux("set-option", &["-w", "synchronize-panes", "on"]);
    is_refused("synchronized");
    agent.tmux("set-option", &["-w", "synchronize-panes", "off"]);
    agent.tmux("select-pane", &["-d"]);
    is_refused("takes no input");
    agent.tmux("select-pane", &["-e"]);
    agent.tmux("send-keys", &["half a thou"]);
    shows("half a thou");
    is_refused("someone may be typing");
    agent.tmux("send-keys", &["C-u", "C-z"]);
    until(|| agent.tmux("capture-pane", &["-p"]).contains("Stopped"));
    is_refused("not in the foreground");
    agent.enter("fg");
    until(|| agent.tmux("display-message", &["-p", "#{pane_current_command}"]).starts_with("bash"));
    agent.enter("ask");
    agent.is("waiting");
    is_refused("waiting for a person");
    agent.enter("yes");
    agent.is("idle");

    // A session that names this pane without running in it, as one does that outlives its window or inherits the variables.
    let stranger = crate::agents::client::Claude::start(&alone, "s-2");
    let server = agent.tmux("display-message", &["-p", "#{socket_path},1,0"]);
    for (pane, why) in
        [(agent.tmux("display-message", &["-p", "#{pane_id}"]), "no longer belongs"), ("%99".into(), "pane is gone")]
    {
        stranger.shell("board").env("TMUX", server.trim()).env("TMUX_PANE", pane.trim()).ok();
        alone.ctl(&format!("nudge {}", stranger.name)).exits(3).says(why);
    }
    assert_eq!(agent.log("typed"), "ask\nyes\n");
    alone.ctl("nudge ada").ok();
    until(|| agent.nudges() == 1);
}

#[test]
fn an_offer_wakes_its_session_whose_context_is_cleared_only_after_a_verified_task_with_a_note() {
    let world = World::new();
    let Some(()) = needs(&world, &["tmux", "bash"]) else { return };
    let alone = world.machine("alone").started("--nudge");
    let tmux = Tmux::start(&alone, "sleep 600");
    let agent = Agent::start(&alone, &tmux, "ada", "");
    alone.ctl("nudge ada --clear").exits(3).says("finished no task");
    alone.ctl("task add 'Parse dates' --ready").ok();
    alone.ctl("task offer 1 --any-idle").ok().says("was nudged");
    eventually(|| agent.log("told"), |told| told.contains("# Task 1: Parse dates"));
    alone.by("ada", "task take 1").ok();
    agent.enter("done");
    agent.is("idle");
    alone.ctl("nudge ada --clear").exits(3).says("has not been verified");
    alone.lands(&[("dates.rs", "")]);
    alone.by("ada", "task done 1 --commit HEAD").ok();
    alone.ctl("nudge ada --clear").exits(3).says("no hand-off note");
    alone.by("ada", "task note 1 'dates are ISO only'").ok();
    alone.ctl("nudge ada --clear").ok();
    eventually(
        || agent.log("typed"),
        |typed| typed.ends_with("/clear\nmeshctl: read your messages, which come with this prompt, and carry on\n"),
    );
}
