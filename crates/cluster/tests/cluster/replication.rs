use std::time::{Duration, SystemTime};

use bytes::Bytes;
use leveret_cluster::{Contact, GroupId, MAX_PAYLOAD, Unreachable};

use crate::fixture::{Nodes, eventually};

fn wall_micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

#[tokio::test]
async fn a_followers_proposals_reach_every_replica_in_order_stamped_with_the_time() {
    let nodes = Nodes::three().await;
    let before = wall_micros();
    let sent: Vec<_> = (0..2000).map(|number| Bytes::from(format!("order {number}"))).collect();
    sent.iter().for_each(|payload| nodes.catalog(2).group.propose(payload.clone()));

    eventually("the last is applied", || nodes.catalog(3).holds(b"order 1999")).await;
    nodes.converge().await;
    let machine = nodes.catalog(3).machine.lock();
    assert!(machine.payloads.values().eq(&sent));
    assert!(machine.stamps.is_sorted());
    assert!(before - 1000 <= machine.stamps[0] && machine.stamps[1999] <= wall_micros());
}

#[tokio::test]
async fn the_largest_payload_passes_and_so_do_the_ones_after_it() {
    let nodes = Nodes::three().await;
    nodes.catalog(2).commit(vec![7; MAX_PAYLOAD]).await;
    nodes.catalog(2).commit("small").await;
    nodes.converge().await;
}

#[tokio::test]
async fn a_read_barrier_on_any_node_sees_what_another_has_committed() {
    let nodes = Nodes::three().await;
    for (writer, reader) in [(1, 2), (2, 3), (3, 1)] {
        let payload = format!("from {writer}");
        nodes.catalog(writer).commit(payload.clone()).await;
        nodes.catalog(reader).group.read_barrier().await.unwrap();
        assert!(nodes.catalog(reader).holds(payload.as_bytes()));
    }
}

#[tokio::test]
async fn a_node_can_wait_for_another_to_apply_an_entry() {
    let nodes = Nodes::three().await;
    nodes.catalog(1).commit("tea").await;
    let index = *nodes.catalog(1).machine.lock().payloads.keys().next().unwrap();

    nodes.cluster(1).wait_applied(3, GroupId::Catalog, index).await.unwrap();
    assert!(nodes.catalog(3).holds(b"tea"));
    assert_eq!(nodes.cluster(1).wait_applied(3, GroupId::Catalog, index + 100).await, Err(Unreachable));
}

#[tokio::test]
async fn calls_reach_a_peer_and_the_node_itself() {
    let nodes = Nodes::three().await;
    let mut calls = nodes.cluster(2).serve_calls();
    tokio::spawn(async move {
        while let Some(call) = calls.recv().await {
            _ = call.reply.send(call.request.to_ascii_uppercase().into());
        }
    });
    for caller in [1, 2] {
        assert_eq!(nodes.cluster(caller).call(2, "tea".into()).await.unwrap(), "TEA");
    }
    assert_eq!(nodes.cluster(1).call(9, "tea".into()).await, Err(Unreachable));
}

#[tokio::test]
async fn a_single_node_leads_by_itself_and_resumes_from_its_checkpoint() {
    let mut nodes = Nodes::planned(1);
    nodes.start(&[1]).await;
    nodes.catalog(1).commit("checkpointed").await;
    let checkpoint = nodes.catalog(1).checkpoint().await;
    nodes.catalog(1).commit("only logged").await;
    assert_eq!(nodes.cluster(1).contact(1), Contact::Heard { ago: Duration::ZERO });
    assert!(nodes.cluster(1).has_majority(Duration::ZERO));

    nodes.kill(1).await;
    nodes.start(&[1]).await;
    nodes.catalog(1).group.read_barrier().await.unwrap();

    let machine = nodes.catalog(1).machine.lock();
    assert_eq!(machine.loads, [checkpoint]);
    assert!(machine.payloads.values().eq(["checkpointed", "only logged"]));
}
