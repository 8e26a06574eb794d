//! Changes to held messages, while the leader of some of them dies.

use std::cell::RefCell;

use futures::future::join_all;
use leveret_tests::api::{NO_BODY, column};
use leveret_tests::*;
use tokio::time::sleep;

use crate::leaders::{api, leader_of, sorted};

const CLIENTS: usize = 8;
const IDS_EACH: usize = 20;

#[tokio::test]
async fn every_cancel_replacement_and_move_holds_through_a_kill_and_a_power_cut() {
    let cluster = Cluster::running().await;
    cluster[0].client().await.queue("due").await;
    let (victim, [first, second]) = leader_of(&cluster, "due").await;
    let (client, http) = (first.client().await, api(second));
    let (ids, later) = (numbered(0..CLIENTS * IDS_EACH), epoch_millis() + 3_600_000);
    client
        .publish_all("", "due", ids.iter().map(|id| message(format!("old {id}")).scheduled(id, later)))
        .await;
    let (fired, kept) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));

    let change = async |share: &[String]| {
        let client = client.sibling().await;
        for (turn, id) in share.iter().enumerate() {
            if *id == ids[IDS_EACH / 2] {
                victim.kill();
            }
            let (path, shortly) = (format!("scheduled/@/{id}"), epoch_millis() + 200);
            match turn % 5 {
                0 => assert!(client.unschedule(id).await, "{id} was not there to cancel"),
                1 => _ = http.expect(204, "DELETE", &path, NO_BODY).await,
                2 => {
                    client.publish("", "due", message(format!("new {id}")).scheduled(id, shortly)).await;
                    fired.borrow_mut().push(format!("new {id}"));
                }
                3 => {
                    http.expect(204, "PUT", &path, json!({ "deliver_at": shortly })).await;
                    fired.borrow_mut().push(format!("old {id}"));
                }
                _ => kept.borrow_mut().push(id.clone()),
            }
        }
    };
    join_all(ids.chunks(IDS_EACH).map(change)).await;
    first.kill();
    second.kill();
    cluster.start().await;

    let (fired, client) = (sorted(fired.take()), victim.client().await);
    let mut due = client.consume("due").await;
    assert_eq!(sorted(due.take(fired.len()).await), fired);
    due.assert_quiet().await;
    assert_eq!(sorted(column(&api(victim).walk("scheduled/@?limit=100").await, "id")), sorted(kept.take()));
}

#[tokio::test]
async fn a_cancel_that_races_its_timer_through_a_kill_either_succeeds_or_is_returned_and_the_timer_fires() {
    let cluster = Cluster::running().await;
    cluster[0].client().await.queue("due").await;
    let (victim, [first, second]) = leader_of(&cluster, "due").await;
    let (publisher, consumer) = (first.client().await, second.client().await);
    let ids = numbered(0..CLIENTS * IDS_EACH);

    let race = async |share: &[String]| {
        let (client, mut too_late) = (publisher.sibling().await, Vec::new());
        for (id, delay) in share.iter().zip([0, 20, 30, 40, 3_600_000].into_iter().cycle()) {
            client.publish("", "due", message(id.as_str()).scheduled(id, epoch_millis() + delay)).await;
            sleep(millis(20)).await;
            if *id == ids[IDS_EACH / 2] {
                victim.kill();
            }
            if !client.unschedule(id).await {
                too_late.push(id.clone());
            }
        }
        too_late
    };
    let too_late = sorted(join_all(ids.chunks(IDS_EACH).map(race)).await.concat());

    assert!((1..ids.len()).contains(&too_late.len()), "one side won every race");
    assert_eq!(api(second).get("scheduled/@").await["items"], json!([]));
    let mut due = consumer.consume("due").await;
    assert_eq!(sorted(due.take(too_late.len()).await), too_late);
    due.assert_quiet().await;
}
