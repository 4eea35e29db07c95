import { createContext } from "preact";
import { useContext } from "preact/hooks";

/** The server's description of the token that the page signed in with. */
export const Caller = createContext({ rights: [], operator: false });

/** What that token may do. The page offers nothing else. */
export function useRights() {
  const { rights, operator } = useContext(Caller);
  const [run, approve] = [rights.includes("run"), rights.includes("approve")];
  return { run, approve, upload: run && approve, operator };
}
