import type { ConfirmChannel } from "amqplib";
import { closeOnError, settled, untilAborted } from "../runtime/awaitable.ts";
import { withPeers } from "../runtime/own-package.ts";
import type { Log } from "../secrets/log.ts";
import { SILENCE_SECONDS, type BrokerAddress, type ConnectionMonitor } from "./broker-address.ts";

const CONNECT_TIMEOUT_MS = 10_000;

/** AMQP's reply codes. */
const REFUSALS = { 403: "forbidden", 404: "absent", 405: "locked", 406: "unfit" } as const;

type Refusal = (typeof REFUSALS)[keyof typeof REFUSALS];

/** A connection to RabbitMQ. */
export interface RabbitConnection extends ConnectionMonitor {
  readonly channel: ConfirmChannel;
  /** Whether the broker is one that can have streams. */
  readonly hasStreams: boolean;
  /** One more channel, which lasts as long as the connection, and whose failure is the connection's. */
  openChannel(): Promise<ConfirmChannel>;
  /** Does `work` on a channel of its own, since a refusal closes that. Resolves to the refusal, if there was one. */
  refusalOf(work: (channel: ConfirmChannel) => Promise<unknown>): Promise<Refusal | undefined>;
  close(): Promise<void>;
}

export async function openRabbit(address: BrokerAddress, log: Log): Promise<RabbitConnection> {
  const { connect } = await withPeers("RabbitMQ", "amqplib", () => import("amqplib"));
  // The library only half closes its socket, which on a silent link would keep the process alive.
  const ended = new AbortController();
  const { signal } = ended;
  // The broker closes a channel as unfit when a delivery has outlasted its consumer timeout.
  const { attempt, fail } = address.monitor((error) => signal.aborted || refusalIn(error) === "unfit");
  const url = new URL(address.url);
  // A connection is given up after two heartbeats have been missed.
  if (!url.searchParams.has("heartbeat")) url.searchParams.set("heartbeat", String(SILENCE_SECONDS / 2));
  const clientProperties = { connection_name: "batchwright" };
  const settings = { noDelay: true, timeout: CONNECT_TIMEOUT_MS, clientProperties, signal };
  const connection = await attempt("connect to RabbitMQ", () => connect(url.href, settings));
  connection.on("error", fail).on("close", (error) => {
    fail(error ?? new Error("The connection was closed."));
    ended.abort();
  });
  connection.on("blocked", (reason) => log.warn(`RabbitMQ at ${address.location} takes no messages now: ${reason}.`));

  const channels: ConfirmChannel[] = [];
  async function openChannel(): Promise<ConfirmChannel> {
    const channel = (await connection.createConfirmChannel()).on("error", fail);
    channels.push(channel);
    return channel;
  }

  async function refusalOf(work: (channel: ConfirmChannel) => Promise<unknown>): Promise<Refusal | undefined> {
    let reported: unknown;
    const channel = (await connection.createConfirmChannel()).on("error", (error) => (reported = error));
    try {
      await work(channel);
      await untilAborted(channel.close(), signal);
      return undefined;
    } catch (error) {
      const refusal = refusalIn(reported);
      if (refusal) return refusal;
      throw error;
    }
  }

  async function close(): Promise<void> {
    // The connection's close can overtake a channel's last acknowledgements, so the channels are closed first.
    for (const each of [...channels, connection]) await settled(untilAborted(each.close(), signal));
  }

  const channel = await closeOnError({ close }, () => attempt("open a channel", openChannel));
  const { product, version } = connection.connection.serverProperties;
  const hasStreams = product === "RabbitMQ" && version.localeCompare("3.9", "en", { numeric: true }) >= 0;
  return { channel, hasStreams, attempt, fail, openChannel, refusalOf, close };
}

function refusalIn(error: unknown): Refusal | undefined {
  return Object.entries(REFUSALS).find(
    ([code]) => code === String((error as { code?: unknown } | undefined)?.code),
  )?.[1];
}
