import { ValidationError } from "../errors/errors.ts";
import type { ItemWriter } from "../item/item-writer.ts";
import { BrokerAddress } from "./broker-address.ts";
import type { PostedMessage } from "../domain/message.ts";
import { checkOptions } from "./option-checks.ts";
import { outboxWriter, WRITER_OPTIONS, type OutboxWriterOptions } from "./outbox-writer.ts";
import { BODY_FIELD, connectRedis, ID_FIELD } from "./redis-connection.ts";

export interface RedisStreamWriterOptions<Item> extends OutboxWriterOptions<Item> {
  readonly stream: string;
}

const MARK_SECONDS = 7 * 24 * 3600;
/** Lua hands a few thousand values to one call. */
const MAX_HEADERS = 1000;

/**
 * Adds the entries that are past the outbox's mark, and moves the mark, as one step. So what is sent again after a
 * crash is not added again. For each entry, ARGV holds its ordinal, the number of its names and values, and those.
 */
const ADD_ONCE = `
  local mark, at = tonumber(redis.call('GET', KEYS[2]) or 0), 1
  while at <= #ARGV do
    local last = at + 1 + tonumber(ARGV[at + 1])
    if tonumber(ARGV[at]) > mark then
      redis.call('XADD', KEYS[1], '*', unpack(ARGV, at + 2, last))
      redis.call('SET', KEYS[2], ARGV[at], 'EX', ${MARK_SECONDS})
    end
    at = last + 1
  end`;

/** Adds entries to a Redis stream through the outbox, each once. `url` is `redis://USER:PASSWORD@HOST/DB`. */
export function redisStreamWriter<Item>(url: string, options: RedisStreamWriterOptions<Item>): ItemWriter<Item> {
  checkOptions("redisStreamWriter", options, { stream: options?.stream }, WRITER_OPTIONS);
  const address = new BrokerAddress(url, "redis");
  const { stream } = options;
  return outboxWriter(
    {
      kind: `redis stream ${stream}`,
      check({ headers = {} }) {
        const names = Object.keys(headers);
        if (names.length > MAX_HEADERS) throw new ValidationError(`An entry may have ${MAX_HEADERS} headers at most.`);
        const taken = names.find((name) => name === ID_FIELD || name === BODY_FIELD);
        if (taken) throw new ValidationError(`A header cannot be named "${taken}": the entry has that field already.`);
      },
      async connect() {
        const redis = await connectRedis(address);
        return {
          async send(messages, outbox) {
            const keys = [stream, `${stream}:sent:${outbox}`];
            await redis.call(`add to stream "${stream}"`, "EVAL", [ADD_ONCE, 2, ...keys, ...messages.flatMap(toArgs)]);
          },
          close: async () => redis.close(),
        };
      },
    },
    options,
  );
}

function toArgs({ ordinal, id, body, headers = {} }: PostedMessage): (string | number | Buffer)[] {
  const content = typeof body === "string" ? body : Buffer.from(body);
  const fields = [ID_FIELD, id, BODY_FIELD, content, ...Object.entries(headers).flat()];
  return [ordinal, fields.length, ...fields];
}
