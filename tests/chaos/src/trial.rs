//! One schedule on one cluster. It works in the current directory, and leaves its report there.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use itertools::Itertools;
use leveret_tests::{Port, http};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::checker::{RECOVERY, Rule, check, recovery_time};
use crate::clients::{self, Workload};
use crate::fault::Kind;
use crate::history::{Event, History, Recorder};
use crate::lab::{Clock, Disk, Isolation, Need, Network};
use crate::nemesis::Nemesis;
use crate::node::{Addresses, Host, Node};
use crate::schedule::Schedule;
use crate::{Args, census, timeline};

pub const REPORT_FILE: &str = "report.json";

const FOUNDING: Duration = Duration::from_secs(30);
/// Beyond [`RECOVERY`], for consumers to take what is left.
const DRAINING: Duration = Duration::from_secs(10);
const EXAMPLES: usize = 3;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub nodes: usize,
    pub recovery: Duration,
    /// By kind, those that struck as they aimed.
    pub faults: BTreeMap<String, usize>,
    pub confirmed: usize,
    pub snapshots: usize,
    pub violations: Vec<String>,
}

pub fn run(seed: u64, args: &Args) -> Result<()> {
    let schedule = Schedule::new(seed, &args.without);
    let has = |need| !args.without.contains(&need);
    let isolation = (has(Need::Network) || has(Need::Disks)).then(Isolation::enter).transpose()?;
    let isolated = |need| isolation.as_ref().filter(|_| has(need));
    let network = isolated(Need::Network).map(|own| Network::new(own, schedule.nodes)).transpose()?;

    let mut ports = Vec::new();
    let mut address = |node, port| match network {
        Some(_) => SocketAddr::from((Network::address(node), port)),
        None => {
            ports.push(Port::reserve());
            ports[ports.len() - 1].address()
        }
    };
    let addresses: Vec<_> = (0..schedule.nodes)
        .map(|node| Addresses {
            amqp: address(node, 5672),
            http: address(node, 15672),
            cluster: address(node, 25672),
        })
        .collect();
    let peers = addresses.iter().zip(1..).map(|(own, id)| format!("{id}={}", own.cluster)).join(",");

    let recorder = Recorder::start();
    let mut nodes = Vec::new();
    for (index, Addresses { amqp, http, .. }) in addresses.iter().enumerate() {
        let (id, shards) = (index + 1, schedule.shards);
        let flags =
            format!("--node-id={id} --amqp-addr={amqp} --http-addr={http} --peers={peers} --shards={shards}");
        let host = Host {
            index,
            binary: args.binary.clone(),
            flags: flags.split(' ').map(String::from).collect(),
            has_namespace: network.is_some(),
            disk: isolated(Need::Disks).map(|own| Disk::new(own, index)).transpose()?,
            clock: (has(Need::Clock) && index == schedule.skewed).then(Clock::new).transpose()?,
        };
        nodes.push(RefCell::new(Node::new(host, recorder.clone())));
    }
    fs::write("definitions", clients::DEFINITIONS)?;
    nodes[0].get_mut().extra_flags.push("--definitions=definitions".into());

    let workload = Arc::new(Workload::new(recorder.clone(), addresses.iter().map(|own| own.amqp).collect()));
    let play = async {
        timeout(FOUNDING, found(&addresses, &workload)).await.context("the cluster did not form")??;
        workload.clone().start(seed)?;
        timeout(FOUNDING, workload.warm_up()).await.context("the new cluster does not confirm")?;
        let nemesis = Nemesis {
            nodes: &nodes,
            network: network.as_ref(),
            workload: &workload,
            has_cut_power: false.into(),
        };
        nemesis.run(&schedule.faults).await?;
        workload.calm_down();
        _ = timeout(RECOVERY + DRAINING, settle(&addresses, &recorder)).await;
        Ok(())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let played = runtime.block_on(async {
        tokio::select! { played = play => played, failed = supervise(&nodes) => failed }
    });
    runtime.shutdown_background();

    let snapshots = nodes.iter().map(|node| read_log(&node.borrow(), &recorder)).sum();
    let history = recorder.events().clone();
    let lines: String =
        history.iter().map(|(at, event)| format!("{:10.6} {event:?}\n", at.as_secs_f64())).collect();
    fs::write("history.txt", lines)?;
    let title = format!("Seed {seed}: {} nodes, {} shards", schedule.nodes, schedule.shards);
    fs::write("timeline.svg", timeline::draw(&title, &history, schedule.nodes))?;
    played?;
    Ok(fs::write(
        REPORT_FILE,
        serde_json::to_vec_pretty(&Report { snapshots, ..judge(&history, schedule.nodes) })?,
    )?)
}

async fn supervise(nodes: &[RefCell<Node>]) -> Result<()> {
    loop {
        nodes.iter().try_for_each(|node| node.borrow_mut().tend())?;
        sleep(Duration::from_millis(10)).await;
    }
}

async fn found(addresses: &[Addresses], workload: &Workload) -> Result<()> {
    for node in addresses {
        while !http::request("GET", node.http, "/health/ready", None)
            .await
            .is_ok_and(|reply| reply.status == 200)
        {
            sleep(Duration::from_millis(25)).await;
        }
    }
    Ok(clients::declare(workload).await?)
}

/// Returns once waiting cannot change the verdict.
async fn settle(addresses: &[Addresses], recorder: &Recorder) {
    loop {
        let started = Instant::now();
        for (node, own) in addresses.iter().enumerate() {
            if let Ok(census) = census::take(own.http).await {
                recorder.record(Event::Counted { node, census });
            }
        }
        let history = recorder.events().clone();
        if !check(&history, addresses.len()).iter().any(|(rule, _)| rule.is_patient()) {
            return;
        }
        sleep(started.elapsed().clamp(Duration::from_millis(250), Duration::from_secs(1))).await;
    }
}

/// Records the alarms in a node's log, and counts the snapshots that it installed.
fn read_log(node: &Node, recorder: &Recorder) -> usize {
    let (log, node) = (node.log(), node.host.index);
    let find = |text| log.lines().find(|line| line.contains(text)).map(String::from);
    let panic = find("panicked").map(|words| Event::Crashed { node, words });
    let dissent = find("replicas disagree").map(|words| Event::Diverged { node, words });
    panic.into_iter().chain(dissent).for_each(|event| recorder.record(event));
    log.matches("catching up from a snapshot").count()
}

fn judge(history: &History, nodes: usize) -> Report {
    let mut report =
        Report { nodes, recovery: recovery_time(history).unwrap_or_default(), ..Report::default() };
    for (_, event) in history {
        match event {
            Event::Confirmed(_) => report.confirmed += 1,
            Event::Healed { fault, hit, .. } => {
                let kind = if *hit { fault.kind } else { Kind::Kill };
                *report.faults.entry(format!("{kind:?}")).or_default() += 1;
            }
            _ => {}
        }
    }
    let by_rule: BTreeMap<Rule, Vec<String>> =
        check(history, nodes).into_iter().into_group_map().into_iter().collect();
    for (rule, cases) in by_rule {
        report.violations.extend(cases.iter().take(EXAMPLES).map(|case| format!("{rule:?}: {case}")));
        if cases.len() > EXAMPLES {
            report.violations.push(format!("{rule:?}: and {} more", cases.len() - EXAMPLES));
        }
    }
    report
}
