"""Stroke outlines of the ten Kannada numerals, in two common handwritten forms each.

An outline lists the "x,y" points that the pen passes through, in one stroke, on a grid about 20 units tall with y
pointing down. The pen follows a smooth curve through them; a repeated point makes a corner.
"""

OUTLINES: tuple[tuple[str, str], ...] = (
    (  # ೦ sonne: an oval, just closed or overshooting inwards  # noqa: RUF003
        "5,0 1,4 0,11 2,18 6,20 10,16 11,8 9,2 5,0",
        "6,1 2,3 0,10 1,17 6,20 11,16 12,8 9,1 5,0 4,5",
    ),
    (  # ೧ ondu: an arch, with straight legs or like a horseshoe
        "0,19 0,12 1,4 5,0 9,3 10,11 10,20",
        "2,19 0,14 1,6 6,0 11,3 12,11 11,17 10,20",
    ),
    (  # ೨ eradu: a loop at the right and a tail to the left; the loop is raised or rests on the tail
        "16,7 12,9 9,6 11,1 16,0 19,5 17,12 11,16 5,16 0,15",
        "14,12 10,9 11,3 15,0 19,4 19,10 14,12 7,12 0,13",
    ),
    (  # ೩ mooru: a curl or a hook on top, a loop at the lower left and a falling tail
        "3,4 4,6 2,7 1,4 4,0 7,2 8,8 6,15 2,18 0,15 3,12 7,16 10,20",
        "1,4 2,1 5,0 8,4 8,11 5,17 1,18 0,15 3,13 7,16 10,19 13,18",
    ),
    (  # ೪ naalku: two arms that cross above a loop; the left arm starts with a curl or without
        "1,7 5,4 3,1 0,4 1,9 5,14 7,18 5,20 3,18 5,14 9,8 10,0",
        "2,0 0,2 1,6 5,11 8,16 5,20 2,18 3,13 7,7 9,3 9,0",
    ),
    (  # ೫ aidu: a ೩ joined by a bar to an upright, which is looped at both ends or only on top
        "0,4 3,1 6,4 6,12 3,18 0,16 2,12 7,11 12,8 14,3 12,0 10,4 10,12 11,19 13,20 14,16 11,12",
        "3,5 1,6 0,3 3,1 5,5 5,13 2,18 0,15 3,12 8,11 11,8 12,2 10,0 10,5 10,13 10,20",
    ),
    (  # ೬ aaru: two bowls open to the right, ending in a long foot; angular or round
        "6,0 3,1 1,5 3,8 7,9 7,9 3,12 0,18 3,20 10,19 17,19",
        "6,3 6,0 2,1 1,6 4,9 7,8 5,8 1,12 0,17 4,20 10,19 15,16",
    ),
    (  # ೭ elu: a hook or a curl on top, a diagonal and a long foot, with no loop between them
        "0,3 2,1 5,0 6,4 4,11 2,17 1,20 1,20 8,19 15,19",
        "3,3 2,6 0,4 1,1 4,0 7,3 6,9 2,14 1,19 6,20 13,17",
    ),
    (  # ೮ entu: a cup with a loop or a hook on its left rim and a bar leaving its right rim
        "1,10 5,8 6,3 3,2 0,7 1,15 6,20 11,17 13,10 11,4 10,3 14,3 20,2",
        "4,6 4,2 1,3 0,10 2,17 6,20 11,16 12,9 11,3 11,3 15,3 20,1",
    ),
    (  # ೯ ombattu: a long roof over two bowls open to the right; angular or round
        "18,0 10,1 2,1 1,3 2,7 5,10 5,10 2,13 0,17 2,20 7,20",
        "15,0 9,0 3,3 1,7 4,10 8,10 5,10 1,13 0,17 4,20 8,18",
    ),
)
