import type { ExecutionDetail, Page, Partition } from "../api/types.ts";
import { PACE, useLive, type Live } from "../api/use-live.ts";
import { address, type Query } from "../browser/route.ts";
import { isActive } from "../ui/status.tsx";

export function usePartitions({ id, state }: ExecutionDetail, query: Query): Live<Page<Partition>> {
  return useLive(address(["executions", id, "partitions"], query), isActive(state) ? 2 * PACE.quick : PACE.slow);
}
