// A bare loop over a broker's client, a thousand messages at a time, with no inbox or outbox.
// Usage: BROKER=URL broker.js create|send|receive|remove QUEUE ROWS. `remove` prints how many messages were there.
import { orderItems } from "../order-items.js";

const url = process.env.BROKER;
const [action, queue, rows] = process.argv.slice(2);

async function redis() {
  const client = new (await import("ioredis")).Redis(url);
  return {
    create: () => client.xgroup("CREATE", queue, "floor", "0", "MKSTREAM"),
    async send() {
      const batch = [];
      for (const order of orderItems(Number(rows))) {
        batch.push(["xadd", queue, "*", "messageId", `${process.pid}-${order.id}`, "body", JSON.stringify(order)]);
        if (batch.length === 1000 || order.id === Number(rows)) await client.pipeline(batch.splice(0)).exec();
      }
    },
    async receive() {
      for (let left = Number(rows); left > 0;) {
        const [[, entries]] = await client.xreadgroup("GROUP", "floor", "one", "COUNT", 1000, "STREAMS", queue, ">");
        for (const [, fields] of entries) JSON.parse(fields[3]);
        left -= await client.xack(queue, "floor", ...entries.map(([id]) => id));
      }
    },
    async remove() {
      console.log(await client.xlen(queue));
      await client.del(queue, ...(await client.keys(`${queue}:sent:*`)));
    },
    close: () => client.quit(),
  };
}

async function rabbit() {
  const connection = await (await import("amqplib")).connect(url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  return {
    create: () => channel.assertQueue(queue),
    async send() {
      for (const order of orderItems(Number(rows))) {
        channel.sendToQueue(queue, Buffer.from(JSON.stringify(order)), {
          persistent: true,
          messageId: `${process.pid}-${order.id}`,
        });
        if (order.id % 1000 === 0 || order.id === Number(rows)) await channel.waitForConfirms();
      }
    },
    async receive() {
      await channel.prefetch(2000);
      let left = Number(rows);
      await new Promise((resolve) => {
        void channel.consume(queue, (message) => {
          JSON.parse(message.content);
          if (--left % 1000 === 0) channel.ack(message, true);
          if (left === 0) resolve();
        });
      });
    },
    remove: async () => console.log((await channel.deleteQueue(queue)).messageCount),
    close: () => channel.close().then(() => connection.close()),
  };
}

const broker = await (url.startsWith("redis") ? redis() : rabbit());
await broker[action]();
await broker.close();
