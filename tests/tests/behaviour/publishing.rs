use lapin::types::{AMQPValue, DecimalValue};
use lapin::{BasicProperties, Confirmation};
use leveret_tests::*;

const LARGEST: usize = 16 << 20;

#[tokio::test]
async fn bodies_from_empty_to_16_mib_arrive_intact() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("blobs").await;
    let mut blobs = consumer.consume("blobs").await;
    let pattern: Vec<u8> = (0..=250).collect();
    for size in [0, 1, 131_064, 131_065, 5 << 20, LARGEST] {
        let mut body = pattern.repeat(size / pattern.len() + 1);
        body.truncate(size);
        publisher.publish("", "blobs", message(body.clone())).await;
        let received = blobs.next().await;
        assert!(received.data == body, "the body of {size} bytes changed");
        received.ack().await;
    }
}

#[tokio::test]
async fn a_larger_body_is_refused_with_its_size() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("blobs").await;
    let refusal = publisher.try_publish("", "blobs", message(vec![0; LARGEST + 1])).await;
    assert_refused(refusal, 406, &(LARGEST + 1).to_string());
    assert_eq!(consumer.depth("blobs").await, 0);
}

#[tokio::test]
async fn every_property_and_field_type_round_trips() {
    let (_vhost, publisher, consumer) = setup().await;
    let mut headers =
        table! { "text": "é", "flag": true, "void": null, "nested": { "list": [1, "two", 3.5] } };
    let values = [
        AMQPValue::ShortShortInt(-1),
        AMQPValue::ShortShortUInt(255),
        AMQPValue::ShortInt(-2),
        AMQPValue::ShortUInt(65_535),
        AMQPValue::LongInt(-3),
        AMQPValue::LongUInt(u32::MAX),
        AMQPValue::Float(1.5),
        AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 1999 }),
        AMQPValue::Timestamp(1_700_000_000),
        AMQPValue::ByteArray(vec![0, 255].into()),
    ];
    headers.insert("typed".into(), AMQPValue::FieldArray(values.to_vec().into()));
    let properties = BasicProperties::default()
        .with_content_type("text/plain".into())
        .with_content_encoding("utf-8".into())
        .with_headers(headers)
        .with_delivery_mode(2)
        .with_priority(3)
        .with_correlation_id("correlation".into())
        .with_reply_to("replies".into())
        .with_expiration("600000".into())
        .with_message_id("message".into())
        .with_timestamp(1_700_000_001)
        .with_type("order".into())
        .with_user_id("guest".into())
        .with_app_id("shop".into());

    consumer.queue("q").await;
    publisher.publish("", "q", message("").with(|_| properties.clone())).await;
    assert_eq!(consumer.get("q").await.unwrap().properties, properties);
}

#[tokio::test]
async fn headers_keep_the_order_in_which_they_were_sent() {
    let (vhost, _, consumer) = setup().await;
    consumer.queue("q").await;
    let unsorted = b"\x20\0\0\0\0\x0c\x01zt\x01\x01at\x01\x01mt\x00";
    let mut raw = vhost.raw().await;
    raw.write(&Raw::announcement("q", 0, unsorted)).await;

    expect!(Basic basic::GetOk, raw.call(method!(Basic basic::Get { queue: "q".into() })).await);
    let header = raw.read_frame().await.unwrap();
    assert_eq!(&header[19..header.len() - 1], unsorted);
}

#[tokio::test]
async fn a_false_user_id_is_refused() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("q").await;
    let forged = message("").with(|properties| properties.with_user_id("admin".into()));
    assert_refused(publisher.try_publish("", "q", forged).await, 406, "user_id");
    assert_eq!(consumer.depth("q").await, 0);
}

#[tokio::test]
async fn a_confirmed_message_is_there_for_every_node() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("q").await;
    for body in numbered(0..20) {
        publisher.publish("", "q", body.as_str()).await;
        assert_eq!(consumer.drain("q").await, [body]);
    }
}

#[tokio::test]
async fn a_batch_is_confirmed_as_a_whole() {
    let (_vhost, publisher, consumer) = setup().await;
    consumer.queue("q").await;
    for body in numbered(0..500) {
        publisher.send("", "q", body).await;
    }
    assert!(soon("the confirms", publisher.wait_for_confirms()).await.unwrap().is_empty());
    assert_eq!(consumer.depth("q").await, 500);
}

#[tokio::test]
async fn pipelined_publishes_are_each_confirmed_whether_routed_or_not() {
    let (vhost, _, consumer) = setup().await;
    for queue in numbered(0..8) {
        consumer.queue(&queue).await;
    }
    let mut raw = vhost.raw().await;
    expect!(Confirm confirm::SelectOk, raw.call(method!(Confirm confirm::Select {})).await);
    for tag in 1..=1_000 {
        raw.write(&Raw::publication(&(tag % 10).to_string(), "tea")).await;
    }

    let mut open: std::collections::BTreeSet<u64> = (1..=1_000).collect();
    while !open.is_empty() {
        let ack = expect!(Basic basic::Ack, raw.method().await);
        assert!(open.remove(&ack.delivery_tag), "{} was confirmed twice", ack.delivery_tag);
        if ack.multiple {
            open = open.split_off(&ack.delivery_tag);
        }
    }
    for queue in numbered(0..8) {
        assert_eq!(consumer.depth(&queue).await, 100);
    }
}

#[tokio::test]
async fn a_mandatory_message_with_no_route_comes_back_before_its_confirm() {
    let (_vhost, publisher, _) = setup().await;
    let stray = message("stray").headers(table! { "attempt": 1 }).mandatory();

    // lapin attaches a return to a confirm only if the return came first.
    let confirm = publisher.try_publish("amq.direct", "nowhere", stray).await.unwrap();

    let Confirmation::Ack(Some(returned)) = confirm else { panic!("no return in {confirm:?}") };
    assert_eq!((returned.reply_code, returned.reply_text.as_str()), (312, "NO_ROUTE"));
    assert_eq!((returned.exchange.as_str(), returned.routing_key.as_str()), ("amq.direct", "nowhere"));
    assert_eq!(returned.data, b"stray");
    assert_eq!(returned.properties.headers(), &Some(table! { "attempt": 1 }));
}

#[tokio::test]
async fn a_returned_message_has_lost_its_bcc() {
    let (_vhost, publisher, _) = setup().await;
    let secret = message("").headers(table! { "CC": ["open"], "BCC": ["secret"] }).mandatory();
    let returned = publisher.try_publish("", "nowhere", secret).await.unwrap().take_message().unwrap();
    assert_eq!(returned.delivery.properties.headers(), &Some(table! { "CC": ["open"] }));
}
