// One connection: discovery, the handshake and sequencing. Sections 3, 8 and 10 of the spec.

import { randomUUID } from "node:crypto";
import { lstatSync, readFileSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { dirname, join } from "node:path";
import { frame, parse, ProtocolError, unframe } from "./frames.ts";
import * as m from "./messages.ts";
import { checked, type Of } from "./shapes.ts";

const HANDSHAKE_MS = 10_000;

export class Rejection extends Error {
  readonly recovery: string;

  constructor({ reason, recovery }: Of<typeof m.rejected>) {
    super(reason);
    this.recovery = recovery;
  }
}

function requirePrivate(path: string, kind: "isDirectory" | "isFile" | "isSocket"): void {
  const status = lstatSync(path);
  const mode = kind === "isDirectory" ? 0o700 : 0o600;
  if (!status[kind]() || status.uid !== process.geteuid?.() || (status.mode & 0o7777) !== mode) {
    throw new Error(`${path} is not private to this user, or is of the wrong kind.`);
  }
}

function discover(path: string): Of<typeof m.descriptor> {
  requirePrivate(dirname(path), "isDirectory");
  requirePrivate(join(dirname(path), "owner.lock"), "isFile");
  requirePrivate(path, "isFile");
  const endpoint = checked(m.descriptor, parse(readFileSync(path)), "The descriptor");
  requirePrivate(dirname(endpoint.socketPath), "isDirectory");
  requirePrivate(endpoint.socketPath, "isSocket");
  return endpoint;
}

export class Session {
  runResumed = false;
  /** The next sequence in each direction. */
  readonly next = { client: 1, server: 1 };
  readonly #epoch: string;
  readonly #socket: Socket;
  readonly #messages: AsyncGenerator<object>;

  private constructor(socketPath: string, epoch: string) {
    this.#epoch = epoch;
    this.#socket = connect(socketPath).on("error", () => {}); // Reading reports it.
    this.#messages = unframe(this.#socket);
  }

  static async open(descriptor: string, greeting: m.Greeting): Promise<Session> {
    const { socketPath, serverEpoch, launchToken } = discover(descriptor);
    const hello = { ...greeting, type: "hello", protocol: m.VERSION, launchToken };
    const bytes = frame(checked(m.hello, hello, "The hello"));
    const session = new Session(socketPath, serverEpoch);
    const timer = setTimeout(() => session.#socket.destroy(), HANDSHAKE_MS);
    try {
      session.#socket.write(bytes);
      const { done, value } = await session.#messages.next();
      if (done) throw new Error("The server closed without an answer.");
      if (m.rejected(value)) throw new Rejection(value);
      const welcome = checked(m.welcome, value, "The welcome");
      if (welcome.serverEpoch !== serverEpoch) throw new ProtocolError("The epoch has changed.");
      session.runResumed = welcome.runResumed;
      return session;
    } catch (error) {
      session.close();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Returns the command's ID. On a closed session the command is lost: `receive` tells of that. */
  send(command: m.Command, id: string = randomUUID()): string {
    if (!this.#socket.writable) return id;
    const envelope = { type: "command", sequence: this.next.client, id, command };
    this.#socket.write(frame(checked(m.commandEnvelope, envelope, "The command")));
    if (this.next.client++ === m.LAST_SEQUENCE) this.close();
    return id;
  }

  /** Gives `undefined` once the connection is over. */
  async receive(): Promise<m.Event | undefined> {
    try {
      const { done, value } = await this.#messages.next();
      if (done) return undefined;
      const envelope = checked(m.eventEnvelope, value, "An event");
      if (envelope.sequence !== this.next.server++ || envelope.epoch !== this.#epoch) {
        throw new ProtocolError("An event is out of sequence, or from another launch.");
      }
      if (envelope.event.type === "fault" && envelope.event.fatal) {
        this.close();
        await this.#messages.return(undefined);
      }
      return envelope;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    this.#socket.destroySoon();
  }
}
