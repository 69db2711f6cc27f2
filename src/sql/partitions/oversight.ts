import { isDeepStrictEqual } from "node:util";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { StepScope } from "../../domain/scope.ts";
import { Sql } from "../../domain/sql.ts";
import { PARTITION_MARK } from "./conditions.ts";
import { isPart, type Part } from "./part.ts";
import type { PartitionOptions } from "./restriction.ts";

type Options = PartitionOptions & { readonly where?: Sql | undefined };

/**
 * Refuses a reader that takes no notice of the partition which it is in, and so would give its rows once for each.
 * It does so even where there is only one, or the mistake would wait for the day when the table has grown.
 */
export function refuseOversight(source: string | Sql, options: Options, { step }: StepScope): void {
  const part = step.partition?.values;
  if (!isPart(part) || options.partition === false) return;
  const remedy = remedyFor(part, source, options);
  if (remedy === undefined) return;
  throw new JobDefinitionError(
    `The reader of ${typeof source === "string" ? source : "the query"} does not use its partition, so every partition ` +
      `would read the same rows. ${remedy} If it is right as it is, give it { partition: false }.`,
  );
}

function remedyFor(part: Part, source: string | Sql, { partition, where }: Options): string | undefined {
  switch (part.strategy) {
    case "sql shared":
      return "Partitions that share claims need an indicatorReader.";
    case "sql view":
      return source === part.view ? undefined : "Read the partition's own view: tableReader(part, { key }).";
    case "sql query": {
      const isOwn =
        source instanceof Sql &&
        isDeepStrictEqual([source.texts, source.values], [part.query.texts, part.query.values]);
      return isOwn ? undefined : "Read the partition's own query: queryReader(part).";
    }
    default: {
      const isMarked = [source, where].some(
        (each) => each instanceof Sql && each.texts.some((text) => text.includes(PARTITION_MARK)),
      );
      return partition || isMarked ? undefined : "Give it { partition: part }, or put inPartition(part) in its SQL.";
    }
  }
}
