import type { StandardSchemaV1 } from "@standard-schema/spec";

/** A schema's complaints on one line, each after the path of the value that it is about. */
export function describeIssues(issues: readonly StandardSchemaV1.Issue[]): string {
  return issues
    .map(({ path = [], message }) => {
      const keys = path.map((segment) => String(typeof segment === "object" ? segment.key : segment));
      return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
    })
    .join("; ");
}
