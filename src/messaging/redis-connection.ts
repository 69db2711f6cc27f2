import { withPeers } from "../runtime/optional-peers.ts";
import type { BrokerAddress } from "./broker-address.ts";

const COMMAND_TIMEOUT_MS = 60_000;

/** The fields of an entry that hold what RabbitMQ keeps apart from the headers. */
export const ID_FIELD = "messageId";
export const BODY_FIELD = "body";

export interface RedisConnection {
  /** Runs a command, whose failure is told as "Cannot `what`". Strings in the reply are bytes. */
  call<Reply>(what: string, command: string, args: readonly (string | number | Buffer)[]): Promise<Reply>;
  close(): void;
}

/** A connection that stays lost once it is lost. The library's own reconnection would send commands a second time. */
export async function connectRedis(address: BrokerAddress): Promise<RedisConnection> {
  const { Redis } = await withPeers("Redis", "ioredis", () => import("ioredis"));
  // The first error tells the cause. All that the library says after it is that the connection is closed.
  let failure: unknown;
  const redis = new Redis(address.url, {
    protocol: 2,
    lazyConnect: true,
    retryStrategy: null,
    enableOfflineQueue: false,
    commandTimeout: COMMAND_TIMEOUT_MS,
    keepAlive: 10_000,
  }).on("error", (error) => (failure ??= error));
  const close = (): void => {
    if (redis.status !== "end") redis.disconnect();
  };
  // A database that cannot be selected is reported only as an event, and the connection would go on in database 0.
  await redis.connect().catch((error: unknown) => (failure ??= error));
  if (failure) {
    close();
    throw address.failure("connect to Redis", failure);
  }
  return {
    async call<Reply>(what: string, command: string, args: readonly (string | number | Buffer)[]) {
      try {
        if (redis.status !== "ready") throw new Error("The connection was closed.");
        // The caller knows the shape of its command's reply.
        return (await redis.callBuffer(command, [...args])) as Reply;
      } catch (error) {
        throw address.failure(what, failure ?? error);
      }
    },
    close,
  };
}
