//! A machine with a real agent client and a scripted model, in a network namespace that has only loopback.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::{Background, Machine, World, eventually, in_project, needs, skip};

pub struct Offline {
    /// Its node is running, and its environment leads the client to the model.
    pub machine: Machine,
    /// Where the model keeps its script and its log.
    folder: PathBuf,
    _model: Background,
    _namespace: Namespace,
}

impl Offline {
    /// `client` is `claude`, `codex` or `gemini`. `scripted_model.py` describes the steps of `script`.
    ///
    /// `None`, having said why, where the client is not installed or namespaces cannot be made.
    pub fn new(world: &World, client: &str, script: &Value) -> Option<Self> {
        needs(world, &["ip", "node", "python3"])?;
        install(world, client)?;
        let namespace = Namespace::new(world)?;
        let mut machine = Machine::new(world, "offline", Some(namespace.name.clone()));
        machine.sh("ip link set lo up; cd; mkdir model tmp .codex .gemini").ok();

        let folder = world.path("offline/model");
        fs::write(folder.join("script.json"), script.to_string()).unwrap();
        let model = machine.call(&["python3"]).arg(in_project("tests/support/scripted_model.py")).arg(&folder).spawn();
        let port = eventually(|| fs::read_to_string(folder.join("port")).unwrap_or_default(), |it| it.ends_with('\n'));

        configure(world, &mut machine, &format!("http://127.0.0.1:{}", port.trim()));
        Some(Self { machine: machine.started("--listen 127.0.0.1:0"), folder, _model: model, _namespace: namespace })
    }

    /// Answers beforehand what each client asks when it is first started in the machine's checkout.
    pub fn trust_checkout(&self) {
        let machine = &self.machine;
        let checkout = machine.work.to_str().unwrap();
        let claude = json!({
            "hasCompletedOnboarding": true,
            "theme": "dark",
            "projects": { checkout: { "hasTrustDialogAccepted": true } },
        });
        machine.write("../.claude.json", claude.to_string());
        machine.write("../.claude/settings.json", json!({ "enableAllProjectMcpServers": true }).to_string());
        machine.write("../.gemini/trustedFolders.json", json!({ checkout: "TRUST_FOLDER" }).to_string());

        let codex = fs::read_to_string(machine.work.join("../.codex/config.toml")).unwrap();
        machine
            .write("../.codex/config.toml", format!("{codex}\n[projects.{checkout:?}]\ntrust_level = \"trusted\"\n"));
    }

    /// The JSON of each request that got a step of the script. Each holds its whole conversation.
    pub fn requests(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.join("requests.jsonl")).unwrap_or_default();
        log.lines().map(str::to_owned).collect()
    }
}

/// Puts the tests' own copy of `client` on the world's path. One that a developer uses is never run.
fn install(world: &World, client: &str) -> Option<()> {
    let installed = || in_project("target/ci-tools/clients/node_modules/.bin");
    let program = std::env::var_os("MESH_TEST_CLIENTS").map_or_else(installed, PathBuf::from).join(client);
    if !program.exists() {
        return skip(&format!("`.ci/install-clients {client}` has not been run"));
    }
    std::os::unix::fs::symlink(program, world.path("bin").join(client)).unwrap();
    Some(())
}

/// Gives every client a made-up key and the model's address. None is told to trust any folder.
fn configure(world: &World, machine: &mut Machine, address: &str) {
    let codex = format!(
        r#"model = "gpt-5.5"
        model_provider = "scripted"
        analytics.enabled = false
        features.plugins = false
        notice.model_migrations."gpt-5.5" = "gpt-6-sol"

        [model_providers.scripted]
        name = "scripted"
        base_url = "{address}/v1"
        env_key = "SCRIPTED_KEY"
        wire_api = "responses""#
    );
    fs::write(world.path("offline/.codex/config.toml"), codex).unwrap();

    let gemini = json!({
        "security": { "auth": { "selectedType": "gemini-api-key" } },
        "model": { "name": "gemini-2.5-pro" },
        "privacy": { "usageStatisticsEnabled": false },
    });
    fs::write(world.path("offline/.gemini/settings.json"), gemini.to_string()).unwrap();

    // Codex refuses to work from a home inside the temporary folder.
    let temporary = world.path("offline/tmp");
    let variables = [
        ("TMPDIR", temporary.to_str().unwrap()),
        ("ANTHROPIC_BASE_URL", address),
        // With a token in place of a key, Claude Code behaves as it does on a subscription.
        ("CLAUDE_CODE_OAUTH_TOKEN", "made-up"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("SCRIPTED_KEY", "made-up"),
        ("GOOGLE_GEMINI_BASE_URL", address),
        ("GEMINI_API_KEY", "made-up"),
    ];
    machine.environment.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
}

struct Namespace {
    world: World,
    name: String,
}

impl Namespace {
    fn new(world: &World) -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);

        let name = format!("meshctl-{}-offline-{}", std::process::id(), MADE.fetch_add(1, Ordering::SeqCst));
        if world.sh(&format!("ip netns add {name}")).run().code != 0 {
            return skip("network namespaces need root");
        }
        Some(Self { world: world.clone(), name })
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // A client can outlive its test, and one of its hooks would start the node again. Only the test's processes are here.
        let name = &self.name;
        let end_all = format!("while pids=$(ip netns pids {name}) && [ -n \"$pids\" ]; do kill -9 $pids || true; done");
        self.world.sh(&format!("{end_all}; ip netns delete {name}")).run();
    }
}
