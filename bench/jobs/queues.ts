import { iterableReader, job, step } from "batchwright";
import { rabbitReader, rabbitWriter, redisStreamReader, redisStreamWriter } from "batchwright/messaging";
import { orderItems } from "../order-items.js";

const url = String(process.env.BROKER);
const isRedis = url.startsWith("redis");

export const send = job("send", {
  steps: ({ queue, rows }) => [
    step("send")
      .read(iterableReader(() => orderItems(Number(rows))))
      .write(isRedis ? redisStreamWriter(url, { stream: String(queue) }) : rabbitWriter(url, { queue: String(queue) })),
  ],
});

export const receive = job("receive", {
  steps({ queue, rows }) {
    let left = Number(rows);
    const afterStep = () => {
      if (left !== 0) throw new Error(`${left} messages did not arrive.`);
    };
    return [
      step("receive", { listeners: [{ afterStep }] })
        .read(
          isRedis
            ? redisStreamReader(url, { stream: String(queue), group: "job" })
            : rabbitReader(url, { queue: String(queue) }),
        )
        .write((orders) => void (left -= orders.length)),
    ];
  },
});
