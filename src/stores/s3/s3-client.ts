import type * as Sdk from "@aws-sdk/client-s3";
import { isError, JobDefinitionError, messageOf } from "../../errors/errors.ts";
import { requireDriver } from "../../runtime/own-package.ts";
import { parseRemote, shown } from "../paths.ts";
import { Interruption, isBusy, type Attempt } from "../remote/transfers.ts";

/** To import the SDK would have Node scan all its source for exports first. */
export const sdk = requireDriver("@aws-sdk/client-s3", "S3 needs the AWS SDK") as typeof Sdk;

export interface S3Object {
  readonly Bucket: string;
  readonly Key: string;
}

export function objectAt(path: string): S3Object {
  const { user, password, host, name } = parseRemote(path);
  if (host !== "" && user === "" && password === "") return { Bucket: host, Key: name.slice(1) };
  throw new JobDefinitionError(
    `${shown(path).replace(/(?<=:\/\/).*@/s, "")} must have the form s3://bucket/key. Give credentials to the AWS SDK, not in the URL.`,
  );
}

/** A request that the service has refused. Unlike the SDK's error, it holds nothing of the request. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** The reply, or undefined if the service says that there is no such thing. */
export function ifFound<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) => (isRefusal(error, 404) ? undefined : Promise.reject(error)));
}

export function isRefusal(error: unknown, status: number): boolean {
  return error instanceof Refusal && error.status === status;
}

type Command<Input extends Sdk.ServiceInputTypes, Output extends Sdk.ServiceOutputTypes> = Sdk.$Command<
  Input,
  Output,
  Sdk.S3ClientResolvedConfig,
  Sdk.ServiceInputTypes,
  Sdk.ServiceOutputTypes
>;

/** Sends one command as a part of an attempt. */
export type Send = <Input extends Sdk.ServiceInputTypes, Output extends Sdk.ServiceOutputTypes>(
  command: Command<Input, Output>,
) => Promise<Output>;

export function senderOf(client: Sdk.S3Client, attempt: Attempt): Send {
  return async (command) => {
    try {
      attempt.signal.throwIfAborted();
      return await client.send(command, { abortSignal: attempt.signal });
    } catch (error) {
      throw translate(error);
    } finally {
      attempt.heard();
    }
  };
}

const TRANSIENT = ["TimeoutError", "RequestTimeout", "InternalError", "SlowDown", "OperationAborted"];

function translate(error: unknown): unknown {
  if (!isError(error)) return error;
  const status = (error as Partial<Sdk.S3ServiceException>).$metadata?.httpStatusCode;
  // The reply to a HEAD has no body, and so no reason.
  const said = error.message.startsWith("Unknown") ? error.name : `${error.name}: ${messageOf(error)}`;
  const reason = status === 403 && said.startsWith("Unknown") ? "access is denied" : said;
  // A failure with a status of success is a reply that broke off.
  if (TRANSIENT.includes(error.name) || (status && (status < 300 || isBusy(status)))) return new Interruption(reason);
  return status ? new Refusal(status, `${reason} (HTTP ${status})`) : error;
}

/** The user's own client, or one with the user's settings over ours. */
export function clientOf(given: object = {}): Sdk.S3Client {
  if ("send" in given) return given as Sdk.S3Client;
  const { AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3 } = process.env;
  return new sdk.S3Client({
    forcePathStyle: Boolean(("endpoint" in given && given.endpoint) || AWS_ENDPOINT_URL_S3 || AWS_ENDPOINT_URL),
    followRegionRedirects: true,
    // Other services than Amazon's refuse the newer checksums. The signature covers each part's SHA-256 anyway.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    // It would cost each part a new connection and a round trip.
    expectContinueHeader: false,
    maxAttempts: 1,
    // Each open file holds a connection, and a merge of more files than the SDK's 50 would wait for ever.
    requestHandler: { httpAgent: { maxSockets: Infinity }, httpsAgent: { maxSockets: Infinity } },
    ...given,
  });
}
