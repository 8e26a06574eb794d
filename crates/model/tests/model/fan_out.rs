//! A large message for many queues is kept once.

use leveret_model::catalog::PARKED_QUEUE;
use leveret_model::queue::{QueueCommand, Settlement};

use crate::cluster::{Cluster, SHARDS};
use crate::messages::{message, table, texts};

const QUEUES: usize = 8 * SHARDS as usize;

fn bodies() -> Vec<String> {
    ('a'..='t').map(|letter| letter.to_string().repeat(20_000)).collect()
}

fn fan_out(cluster: &mut Cluster, queues: &[String]) {
    queues.iter().for_each(|queue| cluster.bind("amq.fanout", queue, ""));
    bodies().iter().for_each(|body| _ = cluster.publish(message("amq.fanout", "", body)));
}

#[test]
fn a_checkpoint_writes_each_body_once() {
    let mut cluster = Cluster::new();
    let queues: Vec<_> = (0..QUEUES).map(|number| number.to_string()).collect();
    queues.iter().for_each(|queue| cluster.declare(queue, table!()));
    fan_out(&mut cluster, &queues);

    let one_copy: usize = bodies().iter().map(String::len).sum();
    assert!(
        cluster.shards.iter_mut().all(|shard| (one_copy..one_copy * 5 / 4).contains(&shard.stored_bytes()))
    );
    assert!(queues.iter().all(|queue| texts(&cluster.ready(queue)) == bodies()));
}

#[test]
fn a_body_stays_until_the_last_queue_lets_go_in_whatever_way() {
    let ways = [
        ("purged", table!()),
        ("deleted", table!()),
        ("acked", table!("x-max-priority" => 2)),
        ("expired", table!("x-message-ttl" => 10)),
        ("short", table!("x-max-length" => 1, "x-expires" => 50)),
        ("full", table!("x-max-length" => 0, "x-overflow" => "reject-publish")),
        ("parking", table!("x-dead-letter-exchange" => "missing", "x-expires" => 50)),
        ("retrying", table!("x-delayed-retry-type" => "all", "x-expires" => 50)),
    ];
    let mut cluster = Cluster::new();
    let mut queues = Vec::new();
    for (way, arguments) in &ways {
        for shard in 0..SHARDS {
            queues.push(format!("{way} {shard}"));
            cluster.declare(&queues[queues.len() - 1], arguments.clone());
        }
    }
    fan_out(&mut cluster, &queues);

    for shard in 0..SHARDS {
        let name = |way| format!("{way} {shard}");
        cluster.get(&name("retrying"), Settlement::Return);
        cluster.consume(&name("deleted"), 3);
        cluster.tell(
            cluster.address(&name("deleted")),
            QueueCommand::Delete { if_unused: false, if_empty: false },
        );
        cluster.tell(cluster.address(&name("purged")), QueueCommand::Purge);
    }
    cluster.advance(100);

    let mut drain =
        |queue: &str| std::iter::from_fn(|| cluster.get(queue, Settlement::Ack)).collect::<Vec<_>>();
    assert_eq!(drain(PARKED_QUEUE).len(), bodies().len() * usize::from(SHARDS));
    assert!((0..SHARDS).all(|shard| texts(&drain(&format!("acked {shard}"))) == bodies()));
    cluster.run_until_quiet();
    cluster.shards.iter_mut().for_each(|replicas| replicas.assert_only_records_stored());
}
