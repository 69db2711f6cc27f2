import { channel } from "node:diagnostics_channel";

/** The places in the commit protocol between which something durable happens, in the order in which a job passes them. */
export const PROTOCOL_POINTS = [
  ...(["job started", "step claimed", "before commit", "after commit", "before seal", "after seal"] as const),
  ...(["before step ends", "step ended", "before job ends", "job ended"] as const),
];

export type ProtocolPoint = (typeof PROTOCOL_POINTS)[number];

export interface PointReached {
  readonly point: ProtocolPoint;
  readonly step: string | undefined;
}

/** Its subscribers are called synchronously, so a crash test can end the process exactly there. */
export const protocolChannel = channel("batchwright.protocol");

export function reach(point: ProtocolPoint, step?: string): void {
  if (protocolChannel.hasSubscribers) protocolChannel.publish({ point, step } satisfies PointReached);
}
