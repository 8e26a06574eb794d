import com.rabbitmq.client.*;
import java.io.IOException;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;

/** Sends itself delayed messages until its node dies, and goes on after the automatic recovery. */
public class Survivor implements RecoveryListener {
    static final int DELAY_MILLIS = 1000;
    static final int CONFIRMS_PER_NODE = 100;

    final Connection connection;
    final Channel publisher;
    final Semaphore recoveries = new Semaphore(0);
    /** Bodies by publish number. A body is an id and the time at which it falls due. */
    final ConcurrentNavigableMap<Long, String> unconfirmed = new ConcurrentSkipListMap<>();
    final Set<String> confirmed = ConcurrentHashMap.newKeySet();
    final Set<String> received = ConcurrentHashMap.newKeySet();
    final AtomicInteger returned = new AtomicInteger();
    final AtomicInteger wronglyReturned = new AtomicInteger();
    final AtomicInteger nacked = new AtomicInteger();
    final AtomicInteger early = new AtomicInteger();

    public static void main(String[] addresses) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setAutomaticRecoveryEnabled(true);
        factory.setNetworkRecoveryInterval(100);
        Connection connection = factory.newConnection(Address.parseAddresses(String.join(",", addresses)));
        try {
            new Survivor(connection).run();
        } finally {
            connection.abort();
        }
    }

    Survivor(Connection connection) throws IOException {
        this.connection = connection;
        ((Recoverable) connection).addRecoveryListener(this);
        publisher = connection.createChannel();
        publisher.exchangeDeclare("later", "x-delayed-message", true, false, Map.of("x-delayed-type", "direct"));
        publisher.queueDeclare("reminders", true, false, false, null);
        publisher.queueBind("reminders", "later", "remind");
        publisher.confirmSelect();
        publisher.addConfirmListener(this::onAck, (number, multiple) -> nacked.incrementAndGet());
        publisher.addReturnListener(
            back -> (back.getRoutingKey().equals("nowhere") ? returned : wronglyReturned).incrementAndGet());

        Channel consumer = connection.createChannel();
        consumer.basicQos(50);
        consumer.basicConsume("reminders", false, (tag, delivery) -> onDelivery(consumer, delivery), tag -> {});
    }

    void run() throws Exception {
        work();
        try {
            while (true) {
                publish();
            }
        } catch (IOException | AlreadyClosedException nodeIsDead) {
            recoveries.acquire();
        }
        // The new channel numbers its publishes from 1.
        unconfirmed.clear();
        work();

        while (!unconfirmed.isEmpty() || !received.containsAll(confirmed)) {
            Thread.sleep(20);
        }
        System.out.printf("all arrived: %s early, %s nacked, %s wrongly returned%n", early, nacked, wronglyReturned);
    }

    /** Publishes until the current node has shown that it confirms and returns. */
    void work() throws Exception {
        int enough = confirmed.size() + CONFIRMS_PER_NODE;
        returned.set(0);
        while (confirmed.size() < enough || returned.get() == 0) {
            publish();
        }
        System.out.println("at work on port " + connection.getPort());
    }

    void publish() throws IOException, InterruptedException {
        String body = UUID.randomUUID() + " " + (System.currentTimeMillis() + DELAY_MILLIS);
        var properties = new AMQP.BasicProperties.Builder().headers(Map.of("x-delay", DELAY_MILLIS)).build();
        unconfirmed.put(publisher.getNextPublishSeqNo(), body);
        publisher.basicPublish("later", "remind", true, properties, body.getBytes());
        publisher.basicPublish("amq.direct", "nowhere", true, null, new byte[0]);
        Thread.sleep(3);
    }

    void onAck(long number, boolean multiple) {
        var answered = unconfirmed.subMap(multiple ? 0 : number, true, number, true);
        confirmed.addAll(answered.values());
        answered.clear();
    }

    void onDelivery(Channel channel, Delivery delivery) {
        String body = new String(delivery.getBody());
        if (System.currentTimeMillis() < Long.parseLong(body.split(" ")[1])) {
            early.incrementAndGet();
        }
        received.add(body);
        try {
            channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
        } catch (IOException | AlreadyClosedException nodeIsDead) {
            // The message comes again after the recovery.
        }
    }

    @Override
    public void handleRecovery(Recoverable recovered) {
        recoveries.release();
    }

    @Override
    public void handleRecoveryStarted(Recoverable recovering) {}
}
