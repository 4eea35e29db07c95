// A browser may refuse storage, or be full. The page then remembers things until it is closed.

function remembering(area) {
  const fallback = new Map();
  return {
    get(name) {
      if (fallback.has(name)) return fallback.get(name);
      try {
        return window[area].getItem(name);
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        if (value) window[area].setItem(name, value);
        else window[area].removeItem(name);
        fallback.delete(name);
      } catch {
        fallback.set(name, value);
      }
    },
  };
}

export const browserStore = remembering("localStorage");
export const tabStore = remembering("sessionStorage");
