import { randomUUID } from "node:crypto";
import type { RedisQueueBackend } from "bullmq";

/** For how long a request or an answer is kept, if the job's process has died and does not remove it. */
export const PARCEL_LIFE_MS = 600_000;

/** How a message carries users' data. A parcel is a text that stands for another. */
export interface Parcels {
  wrap(text: string): Promise<string>;
  /** Null if it has expired or was lost. */
  unwrap(parcel: string): Promise<string | null>;
  discard(parcels: readonly string[]): Promise<unknown>;
}

/** The data is in the message, and goes when that is removed. */
export const INLINE_PARCELS: Parcels = {
  wrap: (text) => Promise.resolve(text),
  unwrap: (parcel) => Promise.resolve(parcel),
  discard: () => Promise.resolve(),
};

/** The data is in a key of its own, which has a time to live from the start. BullMQ's messages cannot be given one. */
export function redisParcels(backend: Pick<RedisQueueBackend, "client">, prefix: string): Parcels {
  const keyOf = (parcel: string): string => `${prefix}:${parcel}`;
  return {
    async wrap(text) {
      const parcel = randomUUID();
      await (await backend.client).set(keyOf(parcel), text, { PX: PARCEL_LIFE_MS });
      return parcel;
    },
    unwrap: async (parcel) => (await backend.client).get(keyOf(parcel)),
    discard: async (parcels) => (await backend.client).del(...parcels.map(keyOf)),
  };
}
