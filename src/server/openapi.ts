import { STATUS_CODES } from "node:http";
import { ownPackage } from "../runtime/own-package.ts";
import { apiError } from "./api-types.ts";
import { COMPONENTS } from "./json-schema.ts";
import { eachRoute, type MountedRoute } from "./routes.ts";

export const OPENAPI_PATH = "/api/openapi.json";

/** The OpenAPI description of the API that is mounted at `basePath`. */
export function describeApi(basePath: string): object {
  const paths: Record<string, object> = {};
  for (const route of eachRoute()) {
    paths[route.path] = { ...paths[route.path], [route.method.toLowerCase()]: describeOperation(route) };
  }
  return {
    openapi: "3.1.0",
    info: {
      title: "Batchwright",
      version: ownPackage().version,
      description:
        "Times are in UTC, and durations in milliseconds. Every POST has the content type application/json. " +
        "An execution's `state` is its `status`, unless that says running and its process is dead or silent.",
    },
    servers: [{ url: basePath || "/" }],
    security: [{ token: [] }],
    paths,
    components: { schemas: COMPONENTS, securitySchemes: { token: { type: "http", scheme: "bearer" } } },
  };
}

function describeOperation(route: MountedRoute): object {
  const { name, summary, query = {}, body, answers, mediaType, status = 200, refuses = [], isOpen } = route;
  const hasId = route.path.includes("{id}");
  const isPost = route.method === "POST";
  const json = (schema: unknown): object => ({ "application/json": { schema } });
  const answer = mediaType ? { [mediaType]: { schema: answers } } : json(answers);
  const refusals = [
    400,
    403,
    ...(isOpen ? [] : [401, 500, 503]),
    ...(hasId ? [404] : []),
    ...(isPost ? [413, 415] : []),
    ...refuses,
  ];
  const responses = [
    ...[status, ...(isOpen ? [503] : [])].map((code) => [code, answer] as const),
    ...refusals.map((code) => [code, json(apiError.json)] as const),
  ];
  return {
    operationId: name,
    summary,
    ...(isOpen && { security: [] }),
    parameters: [
      ...(hasId ? [{ name: "id", in: "path", required: true, schema: { type: "integer" } }] : []),
      ...Object.entries(query).map(([field, { description, schema, repeats = false }]) => ({
        name: field,
        in: "query",
        description,
        schema,
        explode: repeats,
      })),
    ],
    ...(isPost && { requestBody: { required: true, content: json(body ?? { type: "object" }) } }),
    responses: Object.fromEntries(
      responses.map(([code, content]) => [code, { description: STATUS_CODES[code], content }]),
    ),
  };
}
