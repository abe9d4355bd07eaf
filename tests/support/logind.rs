//! A stand-in for logind, on a private bus.

use super::{Background, Call, World, eventually, needs, skip, until};

const BUS_CONFIG: &str = r#"<busconfig>
  <listen>ADDRESS</listen>
  <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"#;

pub struct Logind {
    pub address: String,
    world: World,
    _running: Vec<Background>,
}

impl Logind {
    /// A machine uses the `socket` named `bus`, unless it is given another.
    pub fn start(world: &World, socket: &str) -> Option<Self> {
        needs(world, &["systemd-inhibit", "busctl", "dbus-daemon"])?;
        if world.sh("/usr/bin/python3 -c 'import dbusmock'").run().code != 0 {
            return skip("python3-dbusmock is not installed");
        }

        let address = format!("unix:path={}", world.path(socket).display());
        std::fs::write(world.path(&format!("{socket}.conf")), BUS_CONFIG.replace("ADDRESS", &address)).unwrap();
        let bus = world.sh(&format!("exec dbus-daemon --config-file {socket}.conf --print-address")).spawn();
        let bus = bus.until_it_says(&address);

        let mut logind = Self { address, world: world.clone(), _running: Vec::new() };
        logind._running = vec![logind.sh("exec /usr/bin/python3 -m dbusmock --system --template logind").spawn(), bus];
        until(|| logind.sh("systemd-inhibit --list").run().code == 0);
        Some(logind)
    }

    fn sh(&self, line: &str) -> Call {
        self.world.sh(line).env("DBUS_SYSTEM_BUS_ADDRESS", &self.address)
    }

    /// Waits until meshctl has so many locks against sleep. `mode` is `block` or `delay`.
    #[track_caller]
    pub fn sees_locks(&self, mode: &str, count: usize) {
        let is_ours = |line: &&str| line.starts_with("meshctl") && line.contains(" sleep ") && line.contains(mode);
        eventually(|| self.sh("systemd-inhibit --list").ok().out, |list| list.lines().filter(is_ours).count() == count);
    }

    pub fn prepare_for_sleep(&self, goes_to_sleep: bool) {
        let mock = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.DBus.Mock";
        let signal = format!("org.freedesktop.login1.Manager PrepareForSleep b 1 b {goes_to_sleep}");
        self.sh(&format!("busctl call {mock} EmitSignal sssav {signal}")).ok();
    }
}
