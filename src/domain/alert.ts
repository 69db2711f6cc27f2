export const ALERT_KINDS = ["failure", "crash", "rejects", "missed-run", "missed-file"] as const;

/** What a receiver is told. It holds no record's content, and no error's message, which could quote one. */
export interface Alert {
  /** The same in each repeat, and for each receiver. */
  readonly id: string;
  readonly kind: (typeof ALERT_KINDS)[number];
  readonly job: string;
  /** Null for a deadline. */
  readonly executionId: number | null;
  /** When it happened, by the repository's clock. */
  readonly time: Date;
  readonly message: string;
  /** The dashboard's page about it. */
  readonly link: string;
}

/** Where alerts go. A URL is a secret, so `webhook`, `slack` and `smtp` name the environment variable that holds it. */
export type AlertReceiver =
  | { readonly webhook: string }
  | { readonly slack: string }
  | { readonly email: string; readonly from: string; readonly smtp: string };

/** An alert on its way to one receiver. */
export interface AlertDelivery extends Alert {
  /** As in `webhook OPS_WEBHOOK` or `email ops@example.com`. */
  readonly receiver: string;
  readonly state: (typeof DELIVERY_STATES)[number];
  readonly attempts: number;
  /** Why the last attempt failed. */
  readonly error: string | null;
}

export const DELIVERY_STATES = ["WAITING", "SENT", "ABANDONED"] as const;

export function describeReceiver(receiver: AlertReceiver): string {
  if ("email" in receiver) return `email ${receiver.email}`;
  return "slack" in receiver ? `slack ${receiver.slack}` : `webhook ${receiver.webhook}`;
}
