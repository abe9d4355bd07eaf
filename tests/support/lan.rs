//! Separate network hosts: namespaces on one bridge, which itself lives in a namespace and leads nowhere.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Background, Call, Machine, World, needs, skip, until};

pub struct Lan {
    world: World,
    switch: String,
    hosts: RefCell<Vec<String>>,
    delay_lines: RefCell<Vec<Background>>,
}

impl Lan {
    /// `None`, having said why, where namespaces cannot be made.
    pub fn new(world: &World) -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        needs(world, &["ip", "nft"])?;
        let switch = format!("meshctl-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::SeqCst));
        if world.sh(&format!("ip netns add {switch}")).run().code != 0 {
            return skip("network namespaces need root");
        }
        let lan = Self { world: world.clone(), switch, hosts: RefCell::default(), delay_lines: RefCell::default() };
        lan.on_switch("ip link add lan type bridge mcast_snooping 0 && ip link set lan up").ok();
        Some(lan)
    }

    fn on_switch(&self, line: &str) -> Call {
        Call::new(
            &["ip", "netns", "exec", &self.switch, "sh", "-ec", line],
            &self.world.environment(),
            &self.world.path(""),
        )
    }

    /// A host at the next address of 192.0.2.0/24, whose node is not yet running.
    pub fn machine(&self, name: &str) -> Machine {
        let namespace = format!("{}-{name}", self.switch);
        self.hosts.borrow_mut().push(name.to_owned());
        self.world.sh(&format!("ip netns add {namespace}")).ok();
        self.on_switch(&format!(
            "ip link add name {name} type veth peer name eth0 netns {namespace} && ip link set dev {name} master lan up"
        ))
        .ok();
        let machine = Machine::new(&self.world, name, Some(namespace));
        let table =
            "nft add table inet faults && nft add chain inet faults in '{ type filter hook input priority 0; }'";
        machine.sh(&format!("ip link set lo up && ip link set eth0 up && {table}")).ok();
        self.readdress(&machine, &self.address(&machine));
        machine
    }

    pub fn node(&self, name: &str) -> Machine {
        self.machine(name).started("")
    }

    /// Where `machine` was at first.
    pub fn address(&self, machine: &Machine) -> String {
        format!("192.0.2.{}", self.hosts.borrow().iter().position(|name| *name == machine.name).unwrap() + 1)
    }

    pub fn readdress(&self, machine: &Machine, address: &str) {
        machine.sh(&format!("ip -4 addr flush dev eth0 && ip addr add {address}/24 dev eth0 && ip route replace 224.0.0.0/4 dev eth0")).ok();
    }

    /// `machine` drops what arrives and fits the nftables expression.
    pub fn drop_at(&self, machine: &Machine, expression: &str) {
        machine.sh(&format!("nft add rule inet faults in iifname eth0 {expression} drop")).ok();
    }

    pub fn block_mdns(&self, machine: &Machine) {
        self.drop_at(machine, "udp dport 5353");
    }

    /// Nothing from `from` reaches `to`; the other direction still works.
    pub fn mute(&self, from: &Machine, to: &Machine) {
        self.drop_at(to, &format!("ip saddr {}", self.address(from)));
    }

    pub fn split(&self, one: &Machine, other: &Machine) {
        self.mute(one, other);
        self.mute(other, one);
    }

    pub fn heal(&self, machine: &Machine) {
        machine.sh("nft flush chain inet faults in").ok();
    }

    pub fn set_link(&self, machine: &Machine, state: &str) {
        self.on_switch(&format!("ip link set dev {} {state}", machine.name)).ok();
    }

    /// Limits both directions of the machine's link. Its queue holds 100 ms.
    pub fn throttle(&self, machine: &Machine, megabits: u32) {
        let limit = format!("root tbf rate {megabits}mbit burst {}kb latency 100ms", 4 + megabits);
        machine.sh(&format!("tc qdisc replace dev eth0 {limit}")).ok();
        self.on_switch(&format!("tc qdisc replace dev {} {limit}", machine.name)).ok();
    }

    /// Delays each direction of the machine's link, through vde, since not every kernel has netem.
    pub fn delay(&self, machine: &Machine, milliseconds: u32) -> Option<()> {
        needs(&self.world, &["vde_switch", "wirefilter"])?;
        let name = &machine.name;
        let taps = format!("for t in {name}-a {name}-b; do ip tuntap add $t mode tap; ip link set $t up; done");
        let bridge = format!("ip link add {name}-br type bridge mcast_snooping 0 && ip link set {name}-br up");
        let wiring = format!(
            "for p in {name} {name}-a; do ip link set dev $p master {name}-br; done; ip link set {name}-b master lan"
        );
        self.on_switch(&format!("{taps}; {bridge}; {wiring}; mkfifo {name}.idle")).ok();
        // Each ends when its input does, so both get one that stays open.
        let hub = self
            .on_switch(&format!("exec vde_switch --hub --tap {name}-a --sock $PWD/{name}.vde <> {name}.idle"))
            .spawn();
        until(|| self.world.path(&format!("{name}.vde/ctl")).exists());
        let wire = format!("exec wirefilter -v $PWD/{name}.vde:tap://{name}-b -d {milliseconds} <> {name}.idle");
        self.delay_lines.borrow_mut().extend([self.on_switch(&wire).spawn(), hub]);
        Some(())
    }
}

impl Drop for Lan {
    fn drop(&mut self) {
        self.delay_lines.take();
        let hosts: String = self.hosts.take().iter().map(|name| format!(" {}-{name}", self.switch)).collect();
        self.world.sh(&format!("for n in {}{hosts}; do ip netns delete $n || true; done", self.switch)).run();
    }
}
