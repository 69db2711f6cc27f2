import { SERVERS } from "./scenario.ts";

/** A stream or queue that is removed after the run, if the scenario has one. */
export async function throwawayQueue(kind: string, name: string) {
  if (kind === "redis") {
    const url = String(SERVERS.redis);
    const redis = new (await import("ioredis")).Redis(url);
    return { url, name, [Symbol.asyncDispose]: () => redis.del(name).then(() => redis.disconnect()) };
  }
  if (kind !== "rabbit") return undefined;
  const url = String(SERVERS.rabbit);
  const connection = await (await import("amqplib")).connect(url);
  const channel = await connection.createChannel();
  await channel.assertQueue(name);
  return { url, name, [Symbol.asyncDispose]: () => channel.deleteQueue(name).then(() => connection.close()) };
}
