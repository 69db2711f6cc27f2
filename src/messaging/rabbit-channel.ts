import type { ChannelModel, ConfirmChannel } from "amqplib";
import { closeOnError, settled } from "../runtime/awaitable.ts";
import type { Log } from "../secrets/log.ts";
import { withPeers } from "../runtime/own-package.ts";
import type { BrokerAddress } from "./broker-address.ts";

const CONNECT_TIMEOUT_MS = 10_000;

export type Reservation = "ours" | "taken" | "forbidden";

/** By AMQP's reply codes ACCESS_REFUSED and RESOURCE_LOCKED. */
const REFUSALS: Readonly<Record<number, Reservation>> = { 403: "forbidden", 405: "taken" };

/** A connection to RabbitMQ with one channel. */
export interface RabbitChannel {
  readonly channel: ConfirmChannel;
  /** Runs `work`, unless the channel has been lost. Its failure is told as "Cannot `what`". */
  attempt<T>(what: string, work: () => T | Promise<T>): Promise<T>;
  /** Makes an exclusive queue, which is this connection's until the broker sees that end. Nothing is ever sent to it. */
  reserve(name: string): Promise<Reservation>;
  /** Makes every later attempt fail with `error`. */
  fail(error: unknown): void;
  close(): Promise<void>;
}

/** Connects, and calls `prepare`. If that fails, the connection is closed again. */
export async function openRabbit<T>(
  address: BrokerAddress,
  log: Log,
  prepare: (rabbit: RabbitChannel) => Promise<T>,
): Promise<T> {
  const { connect } = await withPeers("RabbitMQ", "amqplib", () => import("amqplib"));
  const connection = await address.attempt("connect to RabbitMQ", () =>
    connect(address.url, {
      noDelay: true,
      timeout: CONNECT_TIMEOUT_MS,
      clientProperties: { connection_name: "batchwright" },
    }),
  );
  // The first error tells the cause. All that the library says after it is that the channel is closed.
  let failure: unknown;
  const fail = (error: unknown): void => void (failure ??= error);
  connection.on("error", fail).on("close", (error) => fail(error ?? new Error("The connection was closed.")));
  connection.on("blocked", (reason) => log.warn(`RabbitMQ at ${address.location} takes no messages now: ${reason}.`));
  const attempt = async <R>(what: string, work: () => R | Promise<R>): Promise<R> => {
    try {
      if (failure) throw failure;
      return await work();
    } catch (error) {
      throw address.failure(what, failure ?? error);
    }
  };
  return closeOnError(connection, async () => {
    const channel = await attempt("open a channel", () => connection.createConfirmChannel());
    channel.on("error", fail);
    // The connection's close can overtake the channel's last acknowledgements, so the channel is closed first.
    const close = (): Promise<void> => settled(channel.close()).then(() => settled(connection.close()));
    return prepare({ channel, attempt, reserve: (name) => reserve(connection, name), fail, close });
  });
}

async function reserve(connection: ChannelModel, name: string): Promise<Reservation> {
  // A refusal closes its channel, and is reported to the call as well.
  const channel = (await connection.createChannel()).on("error", () => undefined);
  try {
    await channel.assertQueue(name, { exclusive: true, durable: false });
    await channel.close();
    return "ours";
  } catch (error) {
    const refusal = REFUSALS[(error as { code: number }).code];
    if (refusal) return refusal;
    throw error;
  }
}
