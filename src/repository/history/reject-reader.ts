import { JobDefinitionError } from "../../errors/errors.ts";
import type { Reject } from "../../domain/reject.ts";
import type { StepScope } from "../../domain/scope.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { pagedReader } from "../../item/paged-reader.ts";
import { JobExplorer } from "./job-explorer.ts";
import type { JobRepository } from "../job-repository.ts";

const REPOSITORY = Symbol.for("batchwright.repository");

/** The part of a scope through which {@link rejectReader} reaches the repository. */
export function repositoryScope(repository: JobRepository): object {
  return { [REPOSITORY]: repository };
}

function repositoryOf(scope: StepScope): JobRepository {
  if (REPOSITORY in scope) return scope[REPOSITORY] as JobRepository;
  throw new JobDefinitionError("rejectReader works only inside a step, with the step's own scope.");
}

/** Reads what the job's earlier steps have skipped, in all executions of the instance, in the order of their commits. */
export function rejectReader(): ItemReader<Reject> {
  return pagedReader<Reject, number>(
    async (cursor, scope) => {
      const explorer = new JobExplorer(repositoryOf(scope));
      const { items, next } = await explorer.rejects(scope.step.instanceId, { cursor, limit: 1000 });
      // The step would otherwise read what it skips itself, and might never end.
      return { items: items.filter(({ step }) => step !== scope.step.name), next };
    },
    { source: "rejects", id: ({ id }) => id },
  );
}
