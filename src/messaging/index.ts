export { rabbitReader, type RabbitReaderOptions, rabbitWriter, type RabbitWriterOptions } from "./rabbit.ts";
export {
  redisStreamReader,
  type RedisStreamReaderOptions,
  redisStreamWriter,
  type RedisStreamWriterOptions,
} from "./redis-streams.ts";

export { BrokerError } from "./broker-address.ts";
export type { Message, OutgoingMessage, PostedMessage } from "../domain/message.ts";

// For other brokers
export { messageReader, type MessageReaderOptions, type MessageSource, type Subscription } from "./message-reader.ts";
export { outboxWriter, type MessageDestination, type OutboxWriterOptions, type Sender } from "./outbox-writer.ts";
