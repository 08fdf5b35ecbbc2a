import { useEffect, useState } from 'preact/hooks'

export interface Place {
  readonly parts: readonly string[]
  readonly query: Readonly<Record<string, string | undefined>>
}

function currentPlace(): Place {
  const [, path = '', query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? []
  try {
    return {
      parts: path.split('/').map(decodeURIComponent),
      query: Object.fromEntries(new URLSearchParams(query)),
    }
  } catch {
    return { parts: [path], query: {} }
  }
}

export function usePlace(): Place {
  const [place, setPlace] = useState(currentPlace)
  useEffect(() => {
    const update = () => setPlace(currentPlace())
    addEventListener('hashchange', update)
    update()
    return () => removeEventListener('hashchange', update)
  }, [])
  return place
}

/** Changes the address without adding a step to the Back button. */
export function replacePlace(hash: string): void {
  location.replace(hash)
}
