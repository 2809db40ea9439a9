from fairseq_umt.data.tokenizers import SentencePieceTokenizer
from fairseq_umt.data.vocabulary import Vocabulary

FRENCH = "«\xa0oui\u202f!\xa0» dit-il"
PLAIN = "« oui ! » dit-il"


def test_encode_keeps_no_break_spaces_that_were_learned():
    vocabulary = Vocabulary(SentencePieceTokenizer.train([FRENCH], 40))
    assert vocabulary.decode(*vocabulary.encode([FRENCH])) == FRENCH


def test_encode_treats_unknown_no_break_spaces_as_spaces():
    vocabulary = Vocabulary(SentencePieceTokenizer.train([PLAIN], 1000))
    assert vocabulary.encode([FRENCH]) == vocabulary.encode([PLAIN])
