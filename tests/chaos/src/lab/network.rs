//! A namespace for each node, and the trial's own as the router between them. Nothing leads out of it.
//!
//! Partitions drop what the router forwards, so clients, who live on the router, still reach every node.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Isolation, run};

pub struct Network(());

impl Network {
    pub fn new(_: &Isolation, nodes: usize) -> Result<Self> {
        std::fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
        for node in 0..nodes {
            let (own, router) = (Self::address(node), Ipv4Addr::new(10, 77, node as u8 + 1, 1));
            run(&format!("ip netns add node{node}"))?;
            run(&format!("ip link add node{node} up type veth peer name eth0 netns node{node}"))?;
            run(&format!("ip address add {router}/24 dev node{node}"))?;
            run(&format!("ip -n node{node} address add {own}/24 dev eth0"))?;
            run(&format!("ip -n node{node} link set eth0 up"))?;
            run(&format!("ip -n node{node} route add default via {router}"))?;
        }
        Ok(Self(()))
    }

    pub fn address(node: usize) -> Ipv4Addr {
        Ipv4Addr::new(10, 77, node as u8 + 1, 2)
    }

    /// `nsenter` becomes the program, so signals reach that.
    pub fn command(node: usize, program: &Path) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/run/netns/node{node}")).arg(program);
        command
    }

    /// Drops a share of the packets on each `(from, to)`. Every fault has a table of its own, so they combine.
    pub fn drop_packets(&self, table: u64, links: &[(usize, usize)], percent: u8) -> Result<()> {
        let chance =
            if percent < 100 { format!("numgen random mod 100 < {percent} ") } else { String::new() };
        let rules: String = links
            .iter()
            .map(|(from, to)| format!("iifname node{from} oifname node{to} {chance}drop ; "))
            .collect();
        let hook = "type filter hook forward priority 0 ;";
        run(&format!("nft table ip t{table} {{ chain cut {{ {hook} {rules}}} ; }}"))
    }

    pub fn mend(&self, table: u64) -> Result<()> {
        run(&format!("nft delete table ip t{table}"))
    }

    /// A link to the node that is slower than the load, so that packets queue for up to 400 ms.
    pub fn throttle(&self, node: usize, slow: bool) -> Result<()> {
        let rate = if slow { "rate 4mbit burst 128k" } else { "rate 20gbit burst 16m" };
        run(&format!("tc qdisc replace dev node{node} root tbf {rate} latency 400ms"))
    }
}
