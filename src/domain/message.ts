/** A message as it arrived. */
export interface Message {
  /** RabbitMQ's `message_id` property. On Redis, the entry's `messageId` field, or else the entry's own id. */
  readonly id: string | undefined;
  /** On Redis, the entry's `body` field. It is empty if there is none. */
  readonly body: Buffer;
  /** On Redis, the entry's other fields, as text, or as bytes where they are not UTF-8. */
  readonly headers: Readonly<Record<string, unknown>>;
  /** The key with which RabbitMQ routed it. */
  readonly routingKey?: string | undefined;
}

/** What an item is sent as. */
export interface OutgoingMessage {
  /** Text is sent as UTF-8. */
  readonly body: string | Uint8Array;
  /** On Redis, more fields of the entry. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly contentType?: string | undefined;
}

/** A committed message on its way to the broker. It is the same each time that it is sent. */
export interface PostedMessage extends OutgoingMessage {
  readonly id: string;
  /** Its place in its outbox, counted from 1. */
  readonly ordinal: number;
  readonly routingKey?: string | undefined;
}
